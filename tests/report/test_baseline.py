import pytest

from sidecar.model.errors import SetupError
from sidecar.report.baseline import read_baseline

pytestmark = pytest.mark.quick

TEXT = "# Known\n0123456789  a.c  f  leak\n\n  ABCDEF0123\t# mine\n"


@pytest.mark.parametrize("text", [TEXT, "\ufeff" + TEXT.replace("\n", "\r\n"), TEXT.rstrip()])
def test_a_baseline_is_read_however_it_was_saved(tmp_path, text):
    (path := tmp_path / "known").write_bytes(text.encode())
    assert read_baseline(path) == {"0123456789", "abcdef0123"}


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (b"0123456789\n01234 a.c\n", "line 2: .* not with 01234"),
        (b'{"bugs": []}', "line 1"),
        (b"\n<<<<<<< HEAD\n", "line 2: a merge conflict"),
        (TEXT.encode("utf-16"), "UTF-8"),
        (None, "cannot be read"),
    ],
)
def test_a_malformed_baseline_is_explained(tmp_path, content, said):
    if content:
        (tmp_path / "known").write_bytes(content)
    with pytest.raises(SetupError, match=said):
        read_baseline(tmp_path / "known")
