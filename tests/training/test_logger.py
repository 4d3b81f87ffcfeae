from unittest.mock import Mock

import numpy as np
from helpers import log_of

from bfrffusion.training.logger import RunLogger


def test_step_0_is_logged_once_and_a_resumed_run_still_compares_with_it(tmp_path):
    for start, step, score in (0, 0, 10), (0, 0, 20), (4, 8, 23):
        with RunLogger(tmp_path, start, Mock()) as logger:
            logger.validated(step, {"psnr": score}, np.zeros((8, 8, 3), np.uint8))
    assert log_of(tmp_path) == [{"step": 0, "psnr": 20}, {"step": 8, "psnr": 23, "psnr_change": 3}]
