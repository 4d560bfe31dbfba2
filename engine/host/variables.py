"""Which environment variables belong to the work, and which to the login, the machine or the hour."""

import re
from fnmatch import translate

# Variables that differ from one login, terminal, job or machine to the next, and say nothing of the work.
# Those that choose software, as PATH does, show in the program and the packages.
_BY_NATURE = """
    _ PWD OLDPWD SHLVL PATH MANPATH INFOPATH HOME USER USERNAME LOGNAME MAIL SHELL HOST HOSTNAME TMP TEMP
    TMPDIR TERM TERM_* TERMINFO* TERMCAP COLORTERM COLORFGBG *_COLOR CLICOLOR* LS_COLORS LSCOLORS COLUMNS
    LINES TTY GPG_* TMUX* STY WINDOW WINDOWID WINDOWPATH ZELLIJ* KITTY_* ITERM_* LC_TERMINAL* ALACRITTY_*
    WEZTERM_* WT_* VTE_* KONSOLE_* GNOME_* KDE_* DISPLAY WAYLAND_DISPLAY XAUTHORITY XDG_* DBUS_* DESKTOP_*
    SESSION_MANAGER XPC_* __CF* SECURITYSESSIONID WSL* VSCODE_* PYCHARM_* JPY_* SSH_* SUDO_* KRB5CCNAME
    MOTD_SHOWN INVOCATION_ID JOURNAL_STREAM SYSTEMD_EXEC_PID PS[1-4] PROMPT* HIST* BASH_FUNC_* EDITOR VISUAL
    PAGER LESS* BROWSER GIT_ASKPASS GIT_EDITOR GIT_PAGER MAKEFLAGS MAKELEVEL MFLAGS PYTEST_* SLURM* SRUN_*
    SBATCH_* SALLOC_* PBS_* LSB_* LSF_* SGE_* JOB_ID JOB_NAME ENVIRONMENT _CONDOR_* RAY_* KUBERNETES_*
    GITHUB_* RUNNER_* CI CI_* VIRTUAL_ENV* CONDA_* _CONDA_* _CE_* MAMBA_* PYENV_* UV_RUN_* _LMFILES_
    _ModuleTable* __LMOD_* LMOD_* *_VISIBLE_DEVICES GPU_DEVICE_ORDINAL *_PROXY *_proxy *_TOKEN *_API_KEY
    *_ACCESS_KEY* *SECRET* *PASSWORD* SEAT_* OMP_NUM_THREADS MKL_NUM_THREADS OPENBLAS_NUM_THREADS LC_CTYPE
    LANGUAGE KMP_DUPLICATE_LIB_OK KMP_INIT_AT_FORK TORCHINDUCTOR_CACHE_DIR AWS_* FSSPEC_* AZURE_STORAGE_*
    GOOGLE_APPLICATION_CREDENTIALS *_MCA_plm_slurm_args HYDRA_BOOTSTRAP HYDRA_LAUNCHER_EXTRA_ARGS
    I_MPI_HYDRA_BOOTSTRAP* ZE_AFFINITY_MASK
"""
is_by_nature = re.compile("|".join(map(translate, _BY_NATURE.split()))).match
# Words in the name of a credential, and of what lasts no longer than a login or a job.
_is_passing = re.compile(
    r"(?i)(?:^|_)(?:TOKEN|KEY|APIKEY|PASS|PASSWD|PASSPHRASE|PAT|CREDENTIALS?|AUTH|COOKIE|SOCK|SOCKET|PID|ADDR"
    r"|PORT|SESSION|SCRATCH)(?:_|$)"
).search
_holds_password = re.compile(r"://[^/@\s]*@").search
# These differ by nature, but they choose the program and the packages, which are compared.
CHOOSING_SOFTWARE = ("PATH", "VIRTUAL_ENV", "CONDA_PREFIX", "PYENV_VERSION")


def must_be_current(name: str, value: str) -> bool:
    """Say whether a variable may be a secret or may expire, so that an earlier value is no use."""
    return bool(is_by_nature(name) or _is_passing(name) or _holds_password(value))
