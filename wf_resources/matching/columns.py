"""Column names that tell of personal data which no pattern could recognise."""

import functools
import re

_WORD_BREAK = re.compile(r"(?<=[a-z])(?=[A-Z])|[\W_\d]+")
_TELLING = re.compile(
    r"""(?:^|\s)(?:
        (?:first|last|middle|full|given|family|maiden|sur|customer|patient|employee|contact)\s?name
      | e\s?mail | (?:tele|cell\s?|mobile\s?)?phone | mobile
      | dob | date\sof\sbirth | birth\s?(?:date|day|place) | place\sof\sbirth
      | (?:home|street|postal|mailing|billing|shipping|ip)\s?addr(?:ess)? | ^address(?:\sline)? | street
      | post(?:al)?\s?code | zip\s?code
      | ssn | social\ssecurity | national\s(?:id|insurance) | passport | tax\s?id | drivers?\s(?:s\s)?licen[cs]e
      | iban | (?:credit|debit)\s?card | (?:card|cc)\s?(?:number|no|num) | cvv | bank\saccount
      | salary | gender | ethnicity | nationality | religion | diagnosis
    )(?:\s(?:number|no|num|address))?$""",
    re.VERBOSE,
)


@functools.lru_cache(4096)
def spoken(column: str) -> str:
    """`homePhone2` and `HOME_PHONE` are both "home phone"."""
    return " ".join(_WORD_BREAK.sub(" ", column).lower().split())


@functools.lru_cache(4096)
def is_telling(column: str) -> bool:
    """The name must end in the telling words: `email_verified` and `phone_model` hold something else."""
    words = spoken(column.rpartition(".")[2])
    return not words.startswith(("is ", "has ")) and bool(_TELLING.search(words))
