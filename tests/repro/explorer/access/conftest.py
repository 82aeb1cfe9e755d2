import gc
import logging

import pytest


@pytest.fixture(autouse=True)
def switches_are_put_back():
    yield
    logging.disable(logging.NOTSET)
    gc.enable()
