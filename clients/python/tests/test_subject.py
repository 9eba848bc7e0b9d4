import io
import os
import tarfile

import pytest
from assize import AssizeError, run_outside
from assize._subject import anchor
from conftest import ok


@pytest.mark.parametrize(
    ("content", "first", "last", "span"),
    [
        ("é\nnaïve\nz\n", 2, 2, (3, 9)),
        ("a\r\nbb\r\nc\r\n", 1, 2, (0, 5)),
        ("\ufeffa\nb\n", 1, 1, (3, 4)),
        ("\ufeffa\nb\n", 2, 2, (5, 6)),
        ("a\n\nb", 2, 2, (2, 3)),
        ("a\r\n\r\nb", 2, 2, (3, 5)),
        ("a\n\n\nb", 2, 3, (2, 3)),
        ("a\nbc", 2, 2, (2, 4)),
        ("a\fb\u2028c\nd", 2, 2, (8, 9)),
    ],
)
def test_lines_become_byte_offsets(tmp_path, content, first, last, span):
    (tmp_path / "a").write_bytes(content.encode())
    assert anchor(tmp_path, "./a", first, last) == {"path": "a", "start": span[0], "end": span[1]}


@pytest.mark.parametrize(
    ("content", "first", "last"),
    [("", 1, 1), ("\ufeff", 1, 1), ("a\n", 2, 2), ("a\n", 0, 1), ("a\nb\n", 2, 1)],
)
def test_lines_that_are_not_there_are_refused(tmp_path, content, first, last):
    (tmp_path / "a").write_bytes(content.encode())
    with pytest.raises(AssizeError, match="no lines"):
        anchor(tmp_path, "a", first, last)


def test_an_anchor_lies_in_a_plain_file_of_the_subject(site):
    outside = site.write("outside", "a")
    subject = site.write(os.fsdecode(b"subject/caf\xe9"), "a").parent
    (subject / "link").symlink_to(outside)
    assert anchor(subject, "caf\0e9", 1, 1) == {"path": "caf\0e9", "start": 0, "end": 1}
    for path in (outside, "../outside", "link", "absent", ""):
        with pytest.raises(AssizeError, match="INVALID_REQUEST"):
            anchor(subject, path, 1, 1)


def archive(name, kind=tarfile.REGTYPE):
    member, packed = tarfile.TarInfo(name), io.BytesIO()
    member.type = kind
    with tarfile.open(fileobj=packed, mode="w") as tar:
        tar.addfile(member)
    return packed.getvalue()


def test_a_bad_archive_fails_the_attempt_and_leaves_nothing(scripted, tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    answers = [
        (200, archive("subject/../escaped"), {}),
        (200, archive(f"subject/{tmp_path}/../escaped"), {}),
        (200, archive(f"{tmp_path}/escaped"), {}),
        (200, archive("subject/link", tarfile.SYMTYPE), {}),
        (200, archive("subject/a")[:512], {"Content-Length": "10240"}),
        (200, b"no archive", {}),
    ]
    for answer in answers:
        scripted.answers = [ok({"fence": "f", "records": []}), answer, ok({})]
        with pytest.raises(AssizeError, match="subject"):
            run_outside(len, "reviewer", assessment="a", connection=scripted.connection)
        assert scripted.requests[-1][0] == "/v1/attempt/fail"
        assert not list(tmp_path.iterdir())
