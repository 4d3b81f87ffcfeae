"""The paper's 48 groups, and the words that label files use for them."""

import re
from itertools import product
from typing import NamedTuple

RACES = "Asian", "Black", "White", "Other"
GENDERS = "male", "female"
AGES = "0-9", "10-19", "20-29", "30-39", "40-49", "50+"
_OLDEST = 120

_OTHERS = "other", "indian", "latino", "hispanic", "latino hispanic", "middle eastern"
_RACE_WORDS = {
    **dict.fromkeys(("asian", "east asian", "southeast asian"), "Asian"),
    **dict.fromkeys(_OTHERS, "Other"),
    "black": "Black",
    "white": "White",
}
_GENDER_WORDS = {
    **dict.fromkeys(("male", "m", "man"), "male"),
    **dict.fromkeys(("female", "f", "woman"), "female"),
}
_AGE = re.compile(r"(\d+)(?: ?[-\u2010-\u2015] ?(\d+)|( ?\+)|[.,]\d+)?")


class Group(NamedTuple):
    race: str
    gender: str
    age: str

    def __str__(self) -> str:
        return " ".join(self)


GROUPS = [Group(*words) for words in product(RACES, GENDERS, AGES)]


def group_of(race: str, gender: str, age: str) -> Group:
    """From the paper's words or FairFace's finer ones, in any case. Raises ValueError."""
    if _plain(race) not in _RACE_WORDS:
        raise ValueError(f"the race '{race}' is none of {', '.join(RACES)}")
    if _plain(gender) not in _GENDER_WORDS:
        raise ValueError(f"the gender '{gender}' is neither {' nor '.join(GENDERS)}")
    return Group(_RACE_WORDS[_plain(race)], _GENDER_WORDS[_plain(gender)], _age_group(age))


def _plain(text: str) -> str:
    return " ".join(re.split(r"[\s_/]+", text.casefold()))


def _age_group(text: str) -> str:
    if found := _AGE.fullmatch(_plain(text).replace("more than 70", "70+")):
        years = int(found[1]), _OLDEST if found[3] else int(found[2] or found[1])
        first, last = (min(year // 10, len(AGES) - 1) for year in years)
        if first == last and years[0] <= years[1] <= _OLDEST:
            return AGES[first]
    raise ValueError(
        f"the age '{text}' lies in none of {', '.join(AGES)}"
        " (if a spreadsheet turned it into a date, format that column as text)"
    )
