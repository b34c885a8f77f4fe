"""A prompt's attached files, as addresses that hold them."""

import base64

from wf_resources.errors import StorageError
from wf_resources.providers.attachments import Attachments, media_type
from wf_resources.storage.artifacts import Artifacts


def data_url(artifacts: Artifacts, sha256: str) -> str | None:
    """Gives None if the file is gone."""
    try:
        content = Attachments(artifacts).load(sha256)
    except StorageError:
        return None
    return (kind := media_type(content)) and f"data:{kind};base64,{base64.b64encode(content).decode()}"
