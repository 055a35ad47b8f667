"""Several GPUs, and several machines."""

import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from pytest_cudalink.report.storage import load_report

SHELL = 'kind = "executable"\ndriver = "gcc"\nsources = ["@common/shell.c"]'


def printed_by_runs(path):
    checks = load_report(path).checks
    return [check.commands[0].output.strip() for check in checks if check.check == "run"]


@pytest.mark.parametrize(
    ("visible", "orders"),
    [(None, {"all", "1+0"}), ("5,GPU-ab,2", {"5+GPU-ab+2", "GPU-ab+2+5"}), ("3", {"3"})],
)
def test_workers_take_different_gpus_of_those_visible(
    project, fake_gpu, monkeypatch, visible, orders
):
    fake_gpu(gpus=2)
    if visible:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    script = "echo ${{CUDA_VISIBLE_DEVICES-all}} | tr , +"
    project.case("".join(f'[targets.a{n}]\n{SHELL}\nrun.args = ["{script}"]\n' for n in range(4)))
    result = project.run_apart("-n2", "-mcudalink_gpu", "--cuda-report=r.json")
    result.assert_outcomes(passed=4)
    assert set(printed_by_runs(project.path / "r.json")) == orders


@pytest.fixture
def ssh_config(tmp_path):
    """Names the host `builder`: a real sshd on loopback, which knows only this test's key."""
    sshd = shutil.which("sshd", path=f"{os.environ['PATH']}:/usr/sbin")
    if not (sshd and shutil.which("ssh")):
        pytest.skip("needs OpenSSH's server and client")
    if os.geteuid() == 0:
        Path("/run/sshd").mkdir(mode=0o755, exist_ok=True)  # its service would have made it
    for name in ("host", "user"):
        subprocess.run(["ssh-keygen", "-qted25519", "-N", "", "-f", tmp_path / name], check=True)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    (tmp_path / "known").write_text(f"[127.0.0.1]:{port} {(tmp_path / 'host.pub').read_text()}")
    (tmp_path / "sshd_config").write_text(f"""
        ListenAddress 127.0.0.1:{port}
        HostKey {tmp_path}/host
        AuthorizedKeysFile {tmp_path}/user.pub
        AuthenticationMethods publickey
        StrictModes no
        PidFile none
    """)
    (tmp_path / "ssh_config").write_text(f"""
        Host builder
        HostName 127.0.0.1
        Port {port}
        IdentityFile {tmp_path}/user
        IdentitiesOnly yes
        IdentityAgent none
        UserKnownHostsFile {tmp_path}/known
        BatchMode yes
    """)
    argv = [sshd, "-D", "-e", "-f", tmp_path / "sshd_config"]
    with subprocess.Popen(argv, stderr=subprocess.PIPE, text=True) as server:
        try:
            assert "listening" in server.stderr.readline()
            yield tmp_path / "ssh_config"
        finally:
            server.terminate()


def test_reports_and_exports_come_back_over_ssh(project, ssh_config, cuda_toolchain, tmp_path):
    run = 'run = { args = ["echo ${{SSH_CONNECTION%% *}}"], gpu = false }'
    project.case("".join(f"[targets.a{n}]\n{SHELL}\n{run}\n" for n in range(3)), "cases/case")
    project.write("pytest.ini", "[pytest]\ntestpaths = cases")
    remote = shutil.copytree(project.path, tmp_path / "remote")
    shutil.rmtree(project.path / "cases")
    gateway = f"2*ssh=-F {ssh_config} builder//python={sys.executable}//chdir={remote}"
    result = project.run_apart(
        "--dist=load",
        f"--tx={gateway}",
        f"--cuda-toolkit={cuda_toolchain.toolkit.nvcc}",
        "--cuda-report=r.json",
        "--cuda-export=x.export",
    )
    result.assert_outcomes(passed=9)
    assert len(load_report(project.path / "r.json").checks) == 9
    assert printed_by_runs(project.path / "r.json") == ["127.0.0.1"] * 3
    assert not list(remote.glob("[rx].*"))
    project.run("--cuda-import=x.export").assert_outcomes(passed=3)
