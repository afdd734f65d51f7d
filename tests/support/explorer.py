"""Asks an explorer that the test has started, and judges its moved and rounded numbers."""

import io
from collections import namedtuple
from http.client import HTTPConnection

import numpy as np
import pandas as pd
import pytest

HOSTILE = ["<img src=x onerror=\"document.title='run'\">", "=1+1 {{ 7*7 }}"]
Reply = namedtuple("Reply", "status headers content text")


class Client:
    def __init__(self, server):
        self.server = server

    def get(self, path, headers=None):
        """With the token, unless other headers are given."""
        connection = HTTPConnection("127.0.0.1", self.server.port, timeout=120)
        usual = {"Authorization": f"Bearer {self.server.token}"}
        connection.request("GET", path, headers=usual if headers is None else headers)
        reply = connection.getresponse()
        content = reply.read()
        connection.close()
        return Reply(reply.status, reply.headers, content, content.decode(errors="replace"))

    def table(self, query):
        reply = self.get(f"/download.csv?{query}")
        assert reply.status == 200, reply.text
        return pd.read_csv(io.BytesIO(reply.content))

    def open(self, page, query=""):
        page.goto(f"{self.server.url}&{query}")


def assert_served(table, estimate, se=None, n=None):
    """Within a fifth of each cell's error and the rounding. A count is within its root, and a difference has sides."""
    if "se_a" in table:
        assert np.asarray(table["estimate"]) == pytest.approx(np.asarray(table["estimate_a"] - table["estimate_b"]))
    most = sum(np.asarray(table[name]) / 5 + 0.51 for name in (("se_a", "se_b") if "se_a" in table else ("se",)))
    assert np.all(np.abs(np.asarray(table["estimate"]) - np.asarray(estimate)) <= most)
    if se is not None:
        assert np.asarray(table["se"]) == pytest.approx(np.asarray(se), abs=0.05 + 0.02 * np.max(se) * ("p" in table))
    if n is not None:
        assert np.all(np.abs(np.asarray(table["n"]) - np.asarray(n)) <= np.sqrt(np.asarray(n)) + 5)


def assert_as_the_command(table, expected):
    assert_served(table, expected.estimate, expected.se, expected.n)
    assert table.df.tolist() == pytest.approx(expected.df.tolist(), abs=0.5)
    for end in ("ci_low", "ci_high"):
        margins = (expected[end] - expected.estimate).tolist()
        assert (table[end] - table.estimate).tolist() == pytest.approx(margins, abs=0.52)
