"""NAME.options, NAME.dict and seeds, as people save them."""

import zipfile

import pytest

from sidecar.model.build import Driver
from sidecar.model.campaign import Campaign
from sidecar.model.errors import SetupError
from sidecar.project.harnesses import Harness
from sidecar.project.options import read_options
from sidecar.project.seeds import gather_dictionary, gather_seeds

pytestmark = pytest.mark.quick

OPTIONS = (
    "[libfuzzer]\nmax_len = 64  # short\n  dict=words.dict\n[asan]\nredzone=32\n[env]\nTZ=%u\n"
)


def harness_in(folder):
    return Harness("t", folder / "t", Driver.AFLPP, (), {}, [], read_options(folder / "t"))


@pytest.mark.parametrize("text", [OPTIONS, "\ufeff" + OPTIONS.replace("\n", "\r\n")])
def test_options_give_flags_variables_and_a_dictionary(tmp_path, text):
    (tmp_path / "t.options").write_bytes(text.encode())
    (tmp_path / "words.dict").touch()
    options = read_options(tmp_path / "t")
    assert options.number("max_len") == 64 and options.dictionary == tmp_path / "words.dict"
    assert options.variables == {"ASAN_OPTIONS": "redzone=32", "TZ": "%u"}


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("max_len = 5\n", "line 1"),
        ("[libfuzzer]\n\nmax_len\n", "line 3"),
        ("[libfuzzer]\nmax_len = 5k\n", "max_len cannot be 5k"),
        ("[libfuzzer]\ndict = gone.dict\n", "gone.dict"),
    ],
)
def test_bad_options_are_named(tmp_path, text, said):
    (tmp_path / "t.options").write_text(text)
    with pytest.raises(SetupError, match=f"t.options.*{said}"):
        read_options(tmp_path / "t")


def test_a_dictionary_loses_only_its_bad_lines(tmp_path):
    (tmp_path / "t.dict").write_bytes('\ufeffa="x"\r\n# no\r\nbare\r\n "\\x00é" \r\n'.encode())
    (campaign := Campaign(tmp_path / "out")).home.mkdir(parents=True)
    (warning,) = gather_dictionary(harness_in(tmp_path), campaign)
    assert "line 3" in warning
    assert campaign.dictionary.read_text() == '"x"\n"\\x00\\xc3\\xa9"\n'


def test_seeds_come_from_the_archive_and_the_harnesss_own_folder(tmp_path):
    with zipfile.ZipFile(tmp_path / "t_seed_corpus.zip", "w") as archive:
        for name, data in {"../../a": "a", "d/a": "b", "big": "x" * (2 << 20), "none": ""}.items():
            archive.writestr(name, data)
    for name in ("t", "other"):
        (tmp_path / "seeds" / name).mkdir(parents=True)
        (tmp_path / "seeds" / name / "one").write_text(name)
    campaign = Campaign(tmp_path / "out")
    (warning,) = gather_seeds(harness_in(tmp_path), [tmp_path / "seeds"], campaign)
    assert "1 seed of more than" in warning
    assert {path.read_text() for path in campaign.seeds.iterdir()} == {"\n", "a", "b", "t"}

    (tmp_path / "t_seed_corpus.zip").write_text("version https://git-lfs")
    with pytest.raises(SetupError, match=r"t_seed_corpus\.zip cannot be unpacked"):
        list(gather_seeds(harness_in(tmp_path), [], campaign))
