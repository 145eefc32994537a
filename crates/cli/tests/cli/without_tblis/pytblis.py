"""Hides an installed TBLIS, so that a test's rows are the same with and without one."""

raise ImportError("this test does without TBLIS")
