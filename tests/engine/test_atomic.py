import pytest

from seatledger.engine.files.atomic import replacing


@pytest.mark.parametrize("how", [{}, {"durable": True}, {"shared": True}])
def test_a_file_is_replaced_whole_or_left_as_it_was(tmp_path, how):
    (file := tmp_path / "note").write_bytes(b"old")
    with pytest.raises(TypeError), replacing(file, **how) as draft:
        draft.writelines([b"half", None])
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"note": b"old"}
    with replacing(file, **how) as draft:
        draft.write(b"new")
        assert file.read_bytes() == b"old"
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"note": b"new"}
