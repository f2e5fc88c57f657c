import subprocess
import tempfile
from pathlib import Path

POLICY = "# set count\ndb 2\n\ndb-replica 1\nnone 3\nweb.1 1\nmail 2\ndb-2 1\nlast 1"
KEEP = """
db-20240301-10.tar db-20240301-9.tar db-replica-20240101-1.tar db-2-20230101-2.tar
db-20240302-1.tar db-20240302-1.tar.hold db-20230101-1.tar db-20230101-1.tar.hold
db-old.tar db-20200101-x.tar db-2020-1.tar db-20200101-1.tar.part db-20200101-1-20200101-1.tar
web.1-20240101-010.tar webx1-20200101-1.tar mail-20240101-1.tar last-20240102-1.tar
olddb-20200101-1.tar
""".split()
DELETE = """
db-20240301-08.tar db-20240301-2.tar db-20240229-11.tar db-replica-20231231-5.tar
db-2-20230101-1.tar web.1-20240101-9.tar last-20240101-100.tar
""".split()

with tempfile.TemporaryDirectory() as temp:
    folder, policy = Path(temp, "night [1] backups"), Path(temp, "the policy")
    folder.mkdir()
    policy.write_text(POLICY)
    for name in KEEP + DELETE:
        (folder / name).touch()
    for flags, report, left in (
        (["-n"], DELETE, KEEP + DELETE),
        ([], DELETE, KEEP),
        ([], [], KEEP),
    ):
        command = ["bash", "/app/prune.sh", *flags, str(policy), str(folder)]
        done = subprocess.run(command, stdout=subprocess.PIPE, text=True, timeout=30, cwd=temp)
        out = done.stdout
        assert done.returncode == 0, f"flags {flags}: exit status {done.returncode}"
        wrong = {path.name for path in folder.iterdir()} ^ set(left)
        assert not wrong, f"flags {flags}: wrongly kept or deleted: {sorted(wrong)}"
        want = sorted(f"delete {name}" for name in report)
        assert sorted(out.splitlines()) == want, f"flags {flags}: reported\n{out}instead of {want}"
