"""Reads PaddlePaddle inference programs: PIR JSON, `.pdmodel` and the 1.x folder."""
