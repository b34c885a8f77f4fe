"""Mail, as a mail program shows it."""

import email
import email.policy
from collections.abc import Iterator
from email.message import EmailMessage
from pathlib import Path
from typing import cast

from wf_resources.sources.documents.looks import joined
from wf_resources.sources.documents.parsing import Parsed
from wf_resources.sources.documents.web import html_text
from wf_resources.sources.files.encoding import encoding_of
from wf_resources.sources.limits import Unreadable
from wf_resources.values import well_formed

_HEADERS = ("From", "To", "Cc", "Date", "Subject")
_TEXTS = ("plain", "html")


def mail_text(path: Path) -> Parsed:
    message = email.message_from_bytes(
        path.read_bytes().removeprefix(b"\xef\xbb\xbf").lstrip(), policy=email.policy.default
    )
    if not any(name in message for name in (*_HEADERS, "Content-Type")):
        raise Unreadable("it is no mail: it has no sender, date or subject. Set `format` to what it is.")
    if any(type(defect).__name__.endswith("BoundaryNotFoundDefect") for defect in message.defects):
        raise Unreadable("it is a mail that was cut short. Get or save it again.")
    names: list[str] = []
    text = well_formed(_message(message, names))
    return Parsed([text], [f"its attachments are named, and not read: {', '.join(names)}."] if names else [])


def _message(message: EmailMessage, all_names: list[str]) -> str:
    names: list[str] = []
    body = joined(*_shown(message, names, all_names))
    all_names += names
    lines = [f"{name}: {value}" for name in _HEADERS for value in message.get_all(name, ())]
    return joined("\n".join(lines + [f"Attachments: {', '.join(names)}"] * bool(names)), body)


def _shown(part: EmailMessage, names: list[str], all_names: list[str]) -> Iterator[str]:
    kind, parts = part.get_content_type(), cast(list[EmailMessage], part.get_payload() if part.is_multipart() else [])
    if kind in ("multipart/encrypted", "application/pkcs7-mime", "application/x-pkcs7-mime"):
        raise Unreadable("it is an encrypted or sealed mail. Open it in a mail program, and save its text.")
    if kind == "message/rfc822":
        yield from (f"[An enclosed mail]\n{_message(each, all_names)}" for each in parts)
    elif kind == "multipart/alternative":
        # The last is the one that is shown. The first often says only to look at that.
        versions = (each for each in reversed(parts) if each.is_multipart() or each.get_content_subtype() in _TEXTS)
        yield next(filter(None, (joined(*_shown(each, names, all_names)) for each in versions)), "")
    elif parts:
        for each in parts:
            yield from _shown(each, names, all_names)
    elif kind in ("text/plain", "text/html") and not part.is_attachment():
        text = _decoded(part).replace("\r\n", "\n")
        yield html_text(text) if kind == "text/html" else text.strip()
    else:
        names.append(part.get_filename() or f"a file of the type {kind}")


def _decoded(part: EmailMessage) -> str:
    """Mail programs often state no encoding, or a narrower one than they use."""
    data, stated = cast(bytes, part.get_payload(decode=True)), part.get_content_charset("utf-8")
    try:
        return data.decode("cp1252" if stated == "iso-8859-1" else stated)
    except (LookupError, UnicodeError):
        return data.decode(encoding_of(data) or "utf-8", "replace")
