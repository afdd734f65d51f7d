"""Answer similarity: how surprising it is that two examinees chose the same options."""
