"""Installs npu_notebook.pth, which pyproject.toml cannot ask for. Everything else is declared there."""

from setuptools import setup
from setuptools.command.build_py import build_py


class WithStartup(build_py):
    def run(self) -> None:
        super().run()
        beside = self.get_finalized_command("install").install_lib if self.editable_mode else self.build_lib
        self.copy_file("npu_notebook/launch/startup/npu_notebook.pth", beside)


setup(cmdclass={"build_py": WithStartup})
