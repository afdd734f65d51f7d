"""A volume of Unity Catalog takes only files that are written from start to end."""

import builtins
import errno
import io
import zipfile

import groupscore
import pytest
from support.deliveries import Scheduled


class Sequential(io.FileIO):
    def write(self, content):
        if self.tell() != getattr(self, "written", 0):
            raise OSError(errno.EOPNOTSUPP, "Operation not supported")
        self.written = self.tell() + super().write(content)
        return len(content)


@pytest.mark.parametrize("name, form", [("data.xlsx", None), ("paper.xlsx", "paper"), ("paper.docx", None)])
def test_zipped_formats_are_written_without_going_back(tmp_path, monkeypatch, name, form):
    means, volume = Scheduled(tmp_path).publish(5).study().estimate("math", by="state"), tmp_path / "volume"
    volume.mkdir()

    def opened(file, mode="r", *others, **options):
        is_written = str(file).startswith(str(volume)) and "w" in mode
        return Sequential(file, "w+") if is_written else builtins.open(file, mode, *others, **options)

    monkeypatch.setattr(io, "open", opened)
    groupscore.save(means, volume / name, form)
    with zipfile.ZipFile(volume / name) as saved:
        assert any(b">255" in saved.read(part) for part in saved.namelist())
