"""Making a fleet believe that it runs on an older kernel."""

from support.sandbox import write


def use_landlock(version, box, monkeypatch):
    """For every process that starts from now on. With 0, the kernel has none."""
    patch = f"from lspfleet.confinement import landlock\nlandlock.version = lambda: {version}\n"
    monkeypatch.setenv("PYTHONPATH", str(write(box.folder / "kernel/sitecustomize.py", patch).parent))
