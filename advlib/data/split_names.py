"""Which of several splits is for training and which for testing.

Structure tells that folders or arrays are splits. Their names only settle which is which, and
where a name is unknown the user is asked, so a gap in these words cannot cause a misreading.
"""

import re
from collections.abc import Collection
from dataclasses import dataclass

from advlib.data.wording import some

_ROLES = {
    "train": r"train(ing)?",
    "test": r"test(ing)?",
    "validation": r"val(id|idation)?|dev|eval(uation)?|h[oe]ldout",
}
TESTING = ("test", "validation")  # the roles that can supply test images, best first
_FILLER = r"(data)?(set)?s?|im(a?ge?)?s?"


@dataclass(frozen=True)
class SplitNames:
    """The user's word on which folders or arrays to use, where the layout leaves it open."""

    train_from: str | None = None
    test_from: str | None = None


def words(name: str) -> list[str]:
    """Cut a name into words.

    >>> words("seg_train"), words("TestSet2"), words("Xtrain")
    (['seg', 'train'], ['test', 'set', '2'], ['x', 'train'])
    """
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|^[xXyY](?=train|test|val)", r"\g<0> ", name)
    return re.findall(r"[^\W\d_]+|\d+", spaced.lower())


def role(name: str) -> str | None:
    """Return "train", "test" or "validation", if a name says just one of them."""
    said = [r for r in _ROLES if any(_says(_ROLES[r], word) for word in words(name))]
    if said == ["train", "validation"]:  # train_val is all that is not for testing
        return "train"
    return said[0] if len(said) == 1 else None


def other_words(name: str) -> list[str]:
    """Return what a name says besides its role: nothing for test_set2, "tube" for test_tube."""
    known = "|".join([*_ROLES.values(), _FILLER, r"\d+"])
    return [word for word in words(name) if not _says(known, word)]


def _says(pattern: str, word: str) -> bool:
    return bool(re.fullmatch(f"({pattern})({_FILLER})?", word))


def training_split(names: Collection[str]) -> str:
    if not names:
        raise ValueError("test_from leaves no labelled images for training")
    found = [name for name in names if len(names) == 1 or role(name) == "train"]
    found = found or [name for name in names if not role(name)]  # images beside test_images
    if len(found) != 1:
        raise ValueError(
            f"Which of {some(found or names)} is for training? Set train_from to its name."
        )
    return found[0]


def testing_split(names: Collection[str]) -> str | None:
    """Choose among the labelled splits that are not for training, if there are any."""
    for wanted in TESTING:
        if len(found := [name for name in names if role(name) == wanted]) == 1:
            return found[0]
        if found:
            break
    if names:
        raise ValueError(
            f"Is the test split among {some(found or names)}? Set test_from to its name"
            + ("." if found else ", or set train_from alone to hold out a fifth of that.")
        )
    return None
