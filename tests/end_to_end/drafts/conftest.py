import pytest

from tests.end_to_end.drafts.project import LINES, Project


@pytest.fixture(params=["overlay", "copy"])
def kind(request):
    return request.param


@pytest.fixture
def project(serve, root, kind, model, monkeypatch):
    """A served git repository, with the scripted model as an agent."""
    for role in ("AUTHOR", "COMMITTER"):
        monkeypatch.setenv(f"GIT_{role}_NAME", "test")
        monkeypatch.setenv(f"GIT_{role}_EMAIL", "test@example.com")
    project = Project(root)
    (root / "a").write_text(LINES)
    project.person(
        "git init -q -b main; mkdir d; echo b >b; echo c >d/c; printf 'out/\\n*.local\\n' >.gitignore;"
        "git add .; git commit -qm first"
    )
    project.server = serve(f'[view]\nkind = "{kind}"\n[limits]\nfile_bytes = 200000\n{model.config()}')
    return project
