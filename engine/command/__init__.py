"""Any program as a cell: pinning its source, filling in its arguments and reading what it leaves."""

from .arguments import check_placeholders
from .code.calls import calls_candidate
from .code.commits import refuse_shared_programs
from .code.source import changed_files, check_source, export_source, pin_source
from .code.working_tree import input_digest, input_files
from .output.metrics import check_reads

__all__ = [
    "calls_candidate",
    "changed_files",
    "check_placeholders",
    "check_reads",
    "check_source",
    "export_source",
    "input_digest",
    "input_files",
    "pin_source",
    "refuse_shared_programs",
]
