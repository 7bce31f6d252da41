"""Random sequences of cells against a simple model: no read ever gives a wrong value.

The model also knows which variables must survive, so dropping everything does not pass.
"""

import random
from dataclasses import dataclass, field

import pytest

TYPES = ["A", "B"]
NAMES = ["u", "v", "w", "x"]
FIELD_TYPES = ["u8", "u64", "f64"]


@dataclass
class Value:
    kind: str
    type: str
    number: int


@dataclass
class Model:
    random: random.Random
    fields: dict = field(default_factory=lambda: dict.fromkeys(TYPES, "u8"))
    bodies: dict = field(default_factory=lambda: dict.fromkeys(TYPES, 0))
    helper: int = 0
    order: tuple = ("first", "second")
    count: int = 0
    values: dict = field(default_factory=dict)

    def struct(self, name):
        return f"struct {name}({self.fields[name]});"

    def trait(self):
        return "trait T {" + "".join(f"fn {name}(&self) -> u64;" for name in self.order) + "}"

    def impl(self, name):
        # Only B calls the helper.
        extra = "helper()" if name == "B" else "0"
        first = f"fn first(&self) -> u64 {{ self.0 as u64 + {self.bodies[name]} + {extra} }}"
        return f"impl T for {name} {{ {first} fn second(&self) -> u64 {{ 999_999 }} }}"

    def function(self):
        return f"fn helper() -> u64 {{ {self.helper} }}"

    def start(self):
        items = [self.trait(), self.function(), "static mut COUNT: u64 = 0;"]
        return "\n".join(
            items + [make(name) for name in TYPES for make in (self.struct, self.impl)]
        )

    def stale(self, changed, is_stale):
        return {name for name, value in self.values.items() if changed and is_stale(value)}

    def redefine(self):
        """The cell, and the variables that it must drop, and those that it may."""
        name, before = self.random.choice(TYPES), self.start()
        what = self.random.choice(["struct", "impl", "trait", "helper"])
        if what == "struct":
            self.fields[name] = self.random.choice(FIELD_TYPES)
            code = self.struct(name)
        elif what == "impl":
            self.bodies[name] = self.random.choice([0, 1000])
            code = self.impl(name)
        elif what == "trait":
            self.order = tuple(self.random.sample(self.order, 2))
            code = self.trait()
        else:
            self.helper = self.random.choice([0, 50_000])
            code = self.function()
        is_stale = {
            "struct": lambda it: it.kind in ("plain", "object") and it.type == name,
            "impl": lambda it: it.kind == "object" and it.type == name,
            "trait": lambda it: it.kind == "object",
            "helper": lambda it: it.kind == "pointer" or (it.kind, it.type) == ("object", "B"),
        }[what]
        changed = self.start() != before
        # A value's type does not say which code it holds.
        holds_code = self.stale(changed, lambda it: it.kind in ("object", "pointer"))
        return code, self.stale(changed, is_stale), holds_code

    def bind(self):
        name = self.random.choice(NAMES)
        kind = self.random.choice(["number", "plain", "object", "pointer"])
        value = self.values[name] = Value(
            kind, self.random.choice(TYPES), self.random.randrange(99)
        )
        made = f"{value.type}({value.number} as _)"
        return {
            "number": f"let mut {name} = vec![{value.number}_u64];",
            "plain": f"let {name} = Some({made});",
            "object": f"let {name}: Box<dyn T> = Box::new({made});",
            "pointer": f"let {name}: fn() -> u64 = helper;",
        }[kind]

    def read(self, name):
        """An expression, and what today's definitions make of it."""
        value = self.values[name]
        first = value.number + self.bodies[value.type] + (self.helper if value.type == "B" else 0)
        return {
            "number": (f"{name}[0]", value.number),
            "plain": (f"{name}.as_ref().unwrap().first()", first),
            "object": (f"{name}.first()", first),
            "pointer": (f"{name}()", self.helper),
        }[value.kind]

    def fail(self):
        ending, changes_stay = self.random.choice(
            [
                ('panic!("no")', True),
                ('"no".parse::<u8>()?', True),
                ("std::process::abort()", False),
                ("std::process::exit(1)", False),
            ]
        )
        numbers = [name for name, value in self.values.items() if value.kind == "number"]
        if changes_stay:
            self.count += 1
            for name in numbers:
                self.values[name].number += 1
        return (
            "".join(f"{name}[0] += 1;" for name in numbers) + f"unsafe {{ COUNT += 1 }};{ending};"
        )


@pytest.mark.parametrize("seed", range(3))
def test_no_read_is_wrong(kernel, seed):
    model = Model(random.Random(seed))
    history = []

    def run(code, status="ok"):
        result = kernel.execute(code)
        history.append(f"{code}\n=> {result.text}")
        assert result.status == status, "\n".join(history)
        return result.text

    run(model.start())
    for _ in range(30):
        [action] = model.random.choices(["bind", "redefine", "fail"], [4, 4, 1])
        if action == "bind":
            run(model.bind())
        elif action == "fail":
            run(model.fail(), "error")
        else:
            code, stale, holds_code = model.redefine()
            text = run(code)
            dropped = {name for name in NAMES if f"`{name}`" in text}
            assert stale <= dropped <= stale | holds_code, "\n".join(history)
            model.values = {name: it for name, it in model.values.items() if name not in dropped}
        reads = [model.read(name) for name in model.values] + [("unsafe { COUNT }", model.count)]
        shown = run("[" + ", ".join(code for code, _ in reads) + "]")
        assert shown.strip() == str([value for _, value in reads]), "\n".join(history)
