"""A claim keeps the lines above it unless it plainly stands without them."""


def points_back(statement: str) -> bool:
    return statement.lower().startswith(("it ", "they ", "he ", "she ", "this "))


def stands_alone(statement: str) -> bool:
    return not points_back(statement) and len(statement.split()) > 9


def governs(title: str, statement: str) -> bool:
    return not stands_alone(statement)
