import subprocess
import sys

import pytest
import sklearn

import mlfast
from mlfast._base.threads import thread_count
from mlfast._cli import main
from mlfast._kernels import cpu


def test_info_names_what_decides_speed(capsys):
    assert main(["info"]) == 0
    lines = capsys.readouterr().out.splitlines()
    facts = dict(line.split("  ", 1) for line in lines)
    facts = {name: value.strip() for name, value in facts.items()}

    assert facts["mlfast"] == mlfast.__version__
    assert facts["CPU level"].startswith(cpu.LEVEL)
    assert all(level in facts["CPU level"] for level in cpu.SUPPORTED_LEVELS)
    assert facts["threads"] == str(thread_count())
    assert facts["scikit-learn"] == sklearn.__version__
    assert facts["BLAS"]


@pytest.mark.parametrize("arguments", [[], ["nonsense"], ["info", "extra"]])
def test_bad_arguments_get_the_usage(arguments, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(arguments)
    assert "usage: mlfast" in capsys.readouterr().err


def test_runs_as_a_module():
    command = [sys.executable, "-m", "mlfast", "--help"]
    assert "demo" in subprocess.check_output(command, text=True)
