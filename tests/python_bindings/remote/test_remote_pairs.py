"""Megatron's pairs on a server."""

import pytest

import feedline as fl
from support.loaders import plain
from support.token_files import megatron


@pytest.mark.parametrize("ending", ["", ".bin", ".idx"])
def test_a_pair_is_found_by_either_file_or_its_prefix(server, ending):
    tokens, index = megatron([[[1, 2], [3]], [[4]]], "int32")
    server.put("web.idx", index)
    prefix = server.put("web.bin", tokens).removesuffix(".bin")
    assert plain(list(fl.Megatron(prefix + ending))) == [[1, 2, 3], [4]]
