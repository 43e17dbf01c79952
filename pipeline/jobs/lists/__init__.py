"""Question lists as people save them: each gives its rows, or a message that says what is unclear."""

from pipeline.jobs.lists.reader import QuestionList, Row, read_list
from pipeline.jobs.lists.template import Template

__all__ = ["QuestionList", "Row", "Template", "read_list"]
