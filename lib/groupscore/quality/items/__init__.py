"""Item analysis, fit and DIF, as sums that sheets of responses contribute."""
