import pytest

from duscode.testing import call


class Project:
    def __init__(self, dus):
        self.dus = dus

    def of(self, files, *plugins):
        self.dus.use("lsp", "files", "shell", "modes", "guards", *plugins)
        for path, content in files.items():
            self.dus.write(path, content)
        self.dus.commit()
        return self

    @staticmethod
    def edit(path, old, new):
        return call("edit_file", path=path, old_text=old, new_text=new)

    def findings(self, *script, **settings):
        """Runs a task, and gives the title, status and detail of each finding."""
        self.ran = self.dus.run("Go", *script, **settings)
        return [(finding.title, finding.status, finding.detail) for finding in self.ran.report.findings]


@pytest.fixture
def project(dus):
    return Project(dus)
