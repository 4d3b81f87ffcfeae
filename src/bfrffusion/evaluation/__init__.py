"""The paper's metrics for any restorer's results, and reports of them."""
