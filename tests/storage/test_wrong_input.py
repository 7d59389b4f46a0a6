import pytest

import gmrf
from tests.storage.examples import EXAMPLES
from tests.wrong_input import assert_answers_or_refuses


@pytest.mark.parametrize("name", ["marginal", "moments", "chain", "streamed"])
def test_save_and_load_answer_or_refuse(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert_answers_or_refuses(EXAMPLES[name]().save, {"path": "text"})
    assert_answers_or_refuses(gmrf.load, {"path": "text", "engine": "native"})
