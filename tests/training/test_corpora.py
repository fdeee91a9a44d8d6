import shutil

import pytest
from support import CASES, CLEAN

from training.corpora import read_corpus


@pytest.fixture
def read(tmp_path):
    shutil.copy(CLEAN, tmp_path / "Étude, 1.mid")
    shutil.copy(CASES / "cut-off.mid", tmp_path)

    def pieces(table, encoding="utf-8"):
        (tmp_path / "metadata.csv").write_bytes(table.encode(encoding))
        return [(piece.path.name, piece.row["group"], len(piece.notes)) for piece in read_corpus(tmp_path, "train")]

    return pieces


@pytest.mark.parametrize(
    "table",
    [
        'file_name,group,split\n"Étude, 1.mid",a,train\nunseen.mid,b,test\ncut-off.mid,c,train\n',
        "\ufeffFile_Name;Group;Split;\r\nÉtude, 1.mid; a ;Train;\r\n;;;\r\n",
        "My songs\n\nfile_name\tgroup\tsplit\tnote\nÉtude, 1.mid\ta\ttrain\n",
    ],
)
def test_tables_as_spreadsheets_save_them(read, table):
    assert read(table) == [("Étude, 1.mid", "a", 298)]


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ("file_name,group,split\na.mid,a,trian\n", "line 2: the split is 'trian'"),
        ("file_name,split\na.mid,train\n", "no column group"),
        ("file_name,group,split\na.mid,a,test\n", "no train row"),
        ("file_name,group,split\né.mid,a,train\n", "not UTF-8"),
    ],
)
def test_a_bad_table_is_refused_with_its_cause(read, table, cause):
    with pytest.raises(ValueError, match=cause):
        read(table, "cp1252")
