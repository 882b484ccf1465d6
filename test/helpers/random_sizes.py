"""Random chains of operations on tensors that have one size which only the run knows.

In a shape, OPEN stands for that size, which is the first argument, and WHOLE for its maximum.
"""

from math import prod
from random import Random

OPEN, WHOLE = "?", "whole"
LONG = (OPEN, WHOLE)


def whole(shape):
    return [WHOLE if size == OPEN else size for size in shape]


class SizedProgram:
    def __init__(self, seed):
        self.draw = draw = Random(seed)
        self.most = draw.choice([7, 33, 100, 300, 530])
        self.arguments, self.lines, results = ["%n: index"], [], []
        shape = draw.sample([draw.choice(LONG), draw.choice([1, 3, 8, 17])], 2)
        value = self.source(shape)
        steps = [self.elementwise, self.product] * 2
        steps += [self.indexed, self.reduction, self.transposition, self.broadcast]
        for _ in range(draw.randint(2, 5)):
            if draw.random() < 0.4:  # What came before then needs only its first part.
                value, shape = self.cut(value, shape)
            if draw.random() < 0.1:
                results.append(self.result(value, shape))
            value, shape = draw.choice(steps)(value, shape) or (value, shape)
        results.append(self.result(*self.cut(value, shape)))
        values, types = (", ".join(each) for each in zip(*results))
        head = f"func.func @f({', '.join(self.arguments)}) -> ({types}) {{"
        self.text = "\n".join([head, *self.lines, f"return {values} : {types}", "}"])

    def sizes(self, shape):
        return [self.most if size == WHOLE else size for size in shape]

    def type(self, shape, element="i32"):
        return f"tensor<{'x'.join(map(str, [*self.sizes(shape), element]))}>"

    def add(self, operation):
        self.lines.append(f"%v{len(self.lines)} = {operation}")
        return f"%v{len(self.lines) - 1}"

    def window(self, shape):
        sizes = ", ".join(map(str, self.sizes(shape))).replace(OPEN, "%n")
        return f"{[0] * len(shape)} [{sizes}] {[1] * len(shape)}"

    def cut(self, value, shape, element="i32"):
        if WHOLE not in shape:
            return value, shape
        part = [OPEN if size == WHOLE else size for size in shape]
        types = f"{self.type(shape, element)} to {self.type(part, element)}"
        return self.add(f"tensor.extract_slice {value}{self.window(part)} : {types}"), part

    def source(self, shape, element="i32"):
        kind = self.type(whole(shape), element)
        if self.draw.random() < 0.3:
            data = self.draw.randbytes(prod(self.sizes(whole(shape))) * int(element[1:]) // 8)
            value = self.add(f'arith.constant dense<"0x{data.hex()}"> : {kind}')
        else:
            value = f"%a{len(self.arguments)}"
            self.arguments.append(f"{value}: {kind}")
        return self.cut(value, whole(shape), element)[0] if OPEN in shape else value

    def empty(self, shape):
        return self.add(f"tensor.empty({'%n' * (OPEN in shape)}) : {self.type(shape)}")

    def first_values(self, shape):
        if (chance := self.draw.random()) < 0.5:
            number = self.add(f"arith.constant {self.draw.choice([0, 0, 5])} : i32")
            outs = f"outs({self.empty(shape)} : {self.type(shape)})"
            return self.add(f"linalg.fill ins({number} : i32) {outs} -> {self.type(shape)}")
        if chance < 0.75 and len(shape) == 2:
            row = self.source(shape[1:])
            return self.named("broadcast", row, shape[1:], shape, "dimensions = [0]")[0]
        return self.source(shape)

    def named(self, name, value, shape, made, more, first=None):
        outs = f"outs({first or self.empty(made)} : {self.type(made)})"
        return self.add(f"linalg.{name} ins({value} : {self.type(shape)}) {outs} {more}"), made

    def result(self, value, shape):
        if OPEN in shape:
            into = f"{self.first_values(whole(shape))}{self.window(shape)}"
            types = f"{self.type(shape)} into {self.type(whole(shape))}"
            value = self.add(f"tensor.insert_slice {value} into {into} : {types}")
        return value, self.type(whole(shape))

    # Each step gives a value and its shape, or None if it does not suit the shape.

    def elementwise(self, value, shape):
        name, other = self.draw.choice(["addi", "subi", "muli"]), self.source(shape)
        return self.add(f"arith.{name} {value}, {other} : {self.type(shape)}"), shape

    def indexed(self, value, shape):
        if not shape:
            return None
        body = f"""(%x: i32, %old: i32) {{
          %step = linalg.index {self.draw.randrange(len(shape))} : index
          %number = arith.index_cast %step : index to i32
          %sum = arith.addi %x, %number : i32
          linalg.yield %sum : i32
        }}"""
        return self.named("map", value, shape, shape, body)

    def reduction(self, value, shape):
        if not shape:
            return None
        dim, name = self.draw.randrange(len(shape)), self.draw.choice(["addi", "maxsi"])
        made = shape[:dim] + shape[dim + 1 :]
        name, first = f"reduce {{ arith.{name} }}", self.first_values(made)
        return self.named(name, value, shape, made, f"dimensions = [{dim}]", first)

    def product(self, value, shape):
        if len(shape) != 2:
            return None
        columns = self.draw.choice([2, 5, 9, *(() if set(shape) & set(LONG) else LONG)])
        right, made = [shape[1], columns], [shape[0], columns]
        narrow = self.add(f"arith.trunci {value} : {self.type(shape)} to {self.type(shape, 'i8')}")
        types = f"{self.type(shape, 'i8')}, {self.type(right, 'i8')}"
        ins = f"ins({narrow}, {self.source(right, 'i8')} : {types})"
        outs = f"outs({self.first_values(made)} : {self.type(made)})"
        return self.add(f"linalg.matmul {ins} {outs} -> {self.type(made)}"), made

    def transposition(self, value, shape):
        if len(shape) != 2:
            return None
        return self.named("transpose", value, shape, shape[::-1], "permutation = [1, 0]")

    def broadcast(self, value, shape):
        if len(shape) != 1:
            return None
        dim, made = self.draw.randrange(2), list(shape)
        made.insert(dim, self.draw.choice([2, 5]) if shape[0] in LONG else OPEN)
        return self.named("broadcast", value, shape, made, f"dimensions = [{dim}]")
