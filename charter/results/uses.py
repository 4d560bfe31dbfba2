"""Whether a package or a variable in which runs differ could have changed their numbers.

A receipt says which of them its command uses. One that does not say, as of an earlier release, uses them all.
"""

import re
from collections.abc import Mapping
from fnmatch import translate

from .dependencies import REWRITTEN, STALE, counts_if_absent, in_words, key_of, parts

# This is for a package that the run imported, or a variable that its code names.
USED = "program that uses {}"
LISTS_USES, IMPORTS_UNSEEN = "program that lists its uses", "program whose imports were not seen"
IMPORTABLE = ("package ", "code in folder ")

# Libraries, interpreters and compilers read these, and then compute other numbers or take another time.
_CHANGE_NUMBERS = """
    SEED *_SEED PYTHONHASHSEED PYTHONOPTIMIZE PYTHONMALLOC PYTHON_GIL PYTHON_JIT LD_PRELOAD GLIBC_TUNABLES
    MALLOC_* *_NUM_THREADS OMP_* KMP_* MKL_CBWR MKL_ENABLE_INSTRUCTIONS OPENBLAS_CORETYPE ONEDNN_* DNNL_*
    NPY_* NUMBA_DISABLE_JIT CUBLAS_WORKSPACE_CONFIG *TF32* CUDA_LAUNCH_BLOCKING NCCL_ALGO NCCL_PROTO
    ATEN_CPU_CAPABILITY TORCH_CUDNN_* TORCH_COMPILE_DISABLE TORCHDYNAMO_* TORCHINDUCTOR_* ACCELERATE_* FSDP_*
    TF_DETERMINISTIC_OPS TF_CUDNN_* TF_ENABLE_ONEDNN_OPTS *XLA_FLAGS JAX_ENABLE_X64 JAX_DEFAULT_*
    JAX_PLATFORM* JAX_DISABLE_JIT KERAS_BACKEND VLLM_* *_BASE_URL *_API_BASE JAVA_TOOL_OPTIONS NODE_OPTIONS
    GOGC GOMAXPROCS GODEBUG RUSTFLAGS CC CXX CFLAGS CXXFLAGS
"""
_changes_numbers = re.compile(
    "|".join(translate(f"variable {name}") for name in _CHANGE_NUMBERS.split())
).match
_MOST_NAMED = 12


def uses(marks: Mapping[str, str], name: str) -> bool:
    """Say whether the run with these marks has this dependency, and its result may depend on it."""
    if name not in marks:
        return False
    if name.startswith(STALE):
        name = f"package {name.removeprefix(STALE)}"
    if LISTS_USES not in marks or USED.format(name) in marks:
        return True
    if name.startswith(IMPORTABLE):
        return IMPORTS_UNSEEN in marks
    return bool(_changes_numbers(name)) or not name.startswith("variable ")


def foreseen(usual: Mapping[str, str], starting: Mapping[str, str]) -> str:
    """Say how a run that is about to start differs from an earlier result of its stage, if it does."""

    def differs(name: str) -> bool:
        if name not in usual or name not in starting:
            return counts_if_absent(name)
        before, now = usual[name], starting[name]
        can_compare = before != REWRITTEN and key_of(before) == key_of(now)
        return can_compare and set(parts(before)).isdisjoint(parts(now))

    # Such a receipt gives one digest in place of many names.
    if not usual or any(name.endswith("too many to name") for name in usual):
        return ""
    names = list(filter(differs, sorted({*usual, *starting})))
    grave = [name for name in names if uses(usual, name) or uses(starting, name)]
    packages = [name for name in names if name not in grave and name.startswith((*IMPORTABLE, STALE))]
    outcomes = {
        "which will qualify the verdict": grave,
        "which will qualify it only if a run imports that": packages,
        "which the audit will only note": [name for name in names if name not in (*grave, *packages)],
    }
    said = [f"in {_some(some)}, {outcome}" for outcome, some in outcomes.items() if some]
    advice = ". Stopping now costs no attempt" if grave or packages else ""
    return f"this run differs from its stage's first result {'; and '.join(said)}{advice}" if said else ""


def _some(names: list[str]) -> str:
    more = f" and {len(names) - _MOST_NAMED:,} more" if len(names) > _MOST_NAMED else ""
    return ", ".join(map(in_words, names[:_MOST_NAMED])) + more
