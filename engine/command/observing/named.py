"""The words of a command's arguments and `env` that may name something on the machine.

Each is part of the plan, so it may be public. Paths that `seat run` itself fills in are left out.
"""

import re
from typing import NamedTuple

from ...job import CommandJob
from ..arguments import USUAL_PORT, fill, fill_variables, places, with_origin

# Where a path may begin and end within an argument, as in --config=/a/b or in a line for a shell.
_BETWEEN_PATHS = re.compile(r"""[\s=,:;'"<>|&()\[\]]+""")
# Stands for the paths that `seat run` fills in.
_OURS = "\0"


class Word(NamedTuple):
    text: str
    # What it is the value of: its variable in `env`, or else the word before it, such as an option.
    label: str


class Named(NamedTuple):
    # It is "" if the program lies in the run's own folder or in its data.
    program: str
    words: list[Word]


def named_by(job: CommandJob) -> Named:
    values = places(_OURS, _OURS, dict.fromkeys(job.data, _OURS)) | {"gpus": job.gpus, "port": USUAL_PORT}
    values |= job.values | {"seed": job.seed, "stage": job.stage}
    values = with_origin(values, _OURS, _OURS) if job.origin else values
    program, *arguments = fill(job.command, values) or [""]
    words, before = [], ""
    for argument in arguments:
        words.append(Word(argument, before))
        for part in filter(None, _BETWEEN_PATHS.split(argument)):
            words.append(Word(part, before))
            before = part
    for name, value in fill_variables(job.env, values).items():
        words += [Word(part, name) for part in (value, *_BETWEEN_PATHS.split(value))]
    usable = (word for word in dict.fromkeys(words) if word.text and _OURS not in word.text)
    return Named("" if _OURS in program else program, list(usable))
