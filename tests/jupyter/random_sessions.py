"""Writes random notebooks whose text is also a valid Rust program. Every value is a `u64`."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from random import Random

NAMES = ["u", "v", "w", "x", "y", "z", "value", "area"]
"""Few, so that bindings often hide one another."""
NUMBERED = re.compile(r"\b(?![uif](?:8|16|32|64)\b)[A-Za-z]+\d+\b")
"""The name of an item."""
FIELD_TYPES = ["u8", "u32", "u64", "f64"]


@dataclass
class Item:
    """A definition that can be written again, differently."""

    write: Callable[[], str]
    is_function: bool = False
    file: str | None = None
    """If set, `write` gives the text of this file, which a `mod` line declares."""
    text: str = ""


@dataclass
class Variable:
    kind: str
    read: str
    """An expression; `@` stands for the variable."""
    is_data: bool = False
    """Whether it reads what was computed when it was bound, and runs none of the user's code."""
    is_plain: bool = False
    """Whether it must survive the editing of any function."""
    is_mutable: bool = False
    owners: frozenset[str] = frozenset()
    detail: str = ""


@dataclass
class Statement:
    text: str
    label: str | None = None
    """What it prints before its value."""
    uses: str | None = None
    variable: Variable | None = None


@dataclass
class Cell:
    items: list[Item] = field(default_factory=list)
    texts: list[str] = field(default_factory=list)
    """Each item's text at the time."""
    statements: list[Statement] = field(default_factory=list)


class Session:
    """`cells`, then perhaps either a `mistake` or some `edits` and the `later` statements."""

    def __init__(self, seed: int) -> None:
        self.random = Random(seed)
        self.count = 0
        self.items: list[Item] = []
        self.calls: list[str] = []
        """Pure functions of one `u64`; `#` stands for the argument."""
        self.structs: list[str] = []
        self.impls: list[tuple[str, str]] = []
        """A trait, and an expression of a type that has it."""
        self.keys: list[str] = []
        self.makers: list[str] = []
        self.counters: list[tuple[str, str]] = []
        self.variables: dict[str, Variable] = {}
        self.moved: dict[str, Variable] = {}
        self.ended: dict[str, Variable] = {}

        self.cells = [self.cell(6, 3), self.cell(2, 4), self.cell(0, 2)]
        self.cells[-1].statements += self.reads()
        self.mistake: str | None = None
        self.edits: list[Cell] = []
        self.later: list[Statement] = []
        ending = self.random.random()
        if ending < 0.25:
            self.mistake = self.make_mistake()
        elif ending < 0.9:
            self.edit()

    def fresh(self, prefix: str) -> str:
        self.count += 1
        return f"{prefix}{self.count}"

    def number(self) -> int:
        return self.random.randrange(1, 99)

    def cell(self, items: int, statements: int) -> Cell:
        known = len(self.items)
        for _ in range(items):
            self.define()
        new = self.items[known:]
        body = [part for _ in range(statements) for part in self.act()]
        return Cell(new, [item.text for item in new], body)

    # Definitions

    def call(self, argument: str) -> str:
        """Uses what has been defined so far."""
        if not self.calls or self.random.random() < 0.15:
            return f"({argument})"
        return self.random.choice(self.calls).replace("#", argument)

    def formula(self, argument: str) -> Callable[[], str]:
        """Gives another constant each time, around the same call."""
        inner = self.call(argument)
        return lambda: f"({inner} * 3 + {self.number()}) % 1009"

    def add(
        self, write: Callable[[], str], is_function: bool = False, file: str | None = None
    ) -> None:
        self.items.append(Item(write, is_function, file, write()))

    def define(self) -> None:
        kinds = [self.function, self.function, self.constant, self.module, self.macro]
        kinds += [self.item_macro, self.generic, self.file, self.struct, self.method]
        kinds += [self.implementation] * 3 + [self.key, self.maker, self.counter]
        self.random.choice(kinds)()

    def function(self) -> None:
        name, body = self.fresh("f"), self.formula("n")
        self.add(lambda: f"fn {name}(n: u64) -> u64 {{ {body()} }}", is_function=True)
        self.calls.append(f"crate::{name}(#)")

    def constant(self) -> None:
        name = self.fresh("C")
        self.add(lambda: f"const {name}: u64 = {self.number()};")
        self.calls.append(f"(# + crate::{name})")

    def namesakes(self, body: Callable[[], str]) -> str:
        field_type = self.random.choice(FIELD_TYPES)
        return (
            f"pub fn get(n: u64) -> u64 {{ {body()} }} "
            f"#[derive(Clone)] pub struct P {{ pub a: {field_type} }}"
        )

    def module(self) -> None:
        name, body, method = self.fresh("m"), self.formula("n"), self.formula("self.a as u64")
        self.add(lambda: f"mod {name} {{ {self.namesakes(body)} }}")
        self.add(lambda: f"impl {name}::P {{ fn get(&self) -> u64 {{ {method()} }} }}", True)
        self.calls += [f"crate::{name}::get(#)", f"(crate::{name}::P {{ a: (# % 99) as _ }}).get()"]
        self.structs.append(f"{name}::P")

    def file(self) -> None:
        name, body = self.fresh("file"), self.formula("n")
        self.add(lambda: self.namesakes(body), file=f"{name}.rs")
        self.calls.append(f"crate::{name}::get(#)")
        self.structs.append(f"{name}::P")

    def macro(self) -> None:
        name, body = self.fresh("twice"), self.formula("n")
        # Its `n` is not the caller's, and `$e` is one operand.
        rule = "($e:expr) => {{ let n = 2_u64; let m = $e * n; let n = m; BODY }}"
        self.add(lambda: f"macro_rules! {name} {{ {rule.replace('BODY', body())} }}")
        self.calls.append(f"{name}!(1 + #)")

    def item_macro(self) -> None:
        name, body = self.fresh("make"), self.formula("(n + $e.abs() as u64)")
        one, other = self.fresh("made"), self.fresh("made")
        rule = "($($f:ident = $e:expr),*) => { $(fn $f(n: u64) -> u64 { BODY })* }"
        self.add(lambda: f"macro_rules! {name} {{ {rule.replace('BODY', body())} }}")
        self.add(lambda: f"{name}!({one} = -{self.number()}_i32, {other} = 2_i32 - 9);", True)
        self.calls += [f"crate::{one}(#)", f"crate::{other}(#)"]

    def generic(self) -> None:
        name, body = self.fresh("g"), self.formula("(n.into() + size_of::<N>() as u64)")
        self.add(lambda: f"fn {name}<N: Into<u64>>(n: N) -> u64 {{ {body()} }}", is_function=True)
        self.calls.append(f"crate::{name}((#) as u16)")

    def struct(self) -> None:
        name = self.fresh(self.random.choice(["S", "lower"]))

        def write() -> str:
            derives = self.random.choice(["Clone", "Clone, Debug", "Clone, Default, PartialEq"])
            attributes = f"#[derive({derives})] #[allow(non_camel_case_types)]"
            return f"{attributes} struct {name} {{ a: {self.random.choice(FIELD_TYPES)} }}"

        self.add(write)
        self.structs.append(name)

    def instance(self) -> tuple[str, str]:
        if not self.structs:
            self.struct()
        name = self.random.choice(self.structs)
        return name, f"(crate::{name} {{ a: {self.number()} as _ }})"

    def method(self) -> None:
        (owner, made), name = self.instance(), self.fresh("method")
        body = self.formula("(n + self.a as u64)")
        self.add(lambda: f"impl {owner} {{ fn {name}(&self, n: u64) -> u64 {{ {body()} }} }}", True)
        self.calls.append(f"{made}.{name}(#)")

    def implementation(self) -> None:
        if not self.impls or self.random.random() < 0.3:
            trait, default = self.fresh("T"), self.formula("7")

            def write() -> str:
                methods = [f"fn own_{trait}(&self) -> u64;"]
                methods.append(f"fn given_{trait}(&self) -> u64 {{ {default()} }}")
                self.random.shuffle(methods)
                return f"#[allow(non_snake_case)] trait {trait} {{ {' '.join(methods)} }}"

            self.add(write)
        else:
            trait = self.random.choice(self.impls)[0]
        name, form = self.fresh("Of"), self.random.choice(["struct", "wrapper", "module"])
        if form == "wrapper":
            self.add(lambda: f"struct {name}<F>(F);")
            header, body = f"impl<F: Fn() -> u64> {trait} for {name}<F>", self.formula("self.0()")
            made = f"{name}(|| {self.call('5')})"
        else:
            self.add(lambda: f"struct {name}({self.random.choice(FIELD_TYPES)});")
            header, body = f"impl crate::{trait} for crate::{name}", self.formula("self.0 as u64")
            made = f"{name}({self.number()} as _)"
        outer = f"mod in_{name.lower()} {{ IMPL }}" if form == "module" else "IMPL"
        block = f"{header} {{ fn own_{trait}(&self) -> u64 {{ BODY }} }}"
        self.add(lambda: outer.replace("IMPL", block.replace("BODY", body())), is_function=True)
        self.impls.append((trait, made))

    def key(self) -> None:
        name, body = self.fresh("K"), self.formula("self.0")
        self.add(lambda: f"#[derive(PartialEq, Eq)] struct {name}(u64);")
        self.add(lambda: f"impl {name} {{ fn rank(&self) -> u64 {{ {body()} }} }}", True)
        ordering = "std::cmp::Ordering"
        self.add(
            lambda: (
                f"impl std::hash::Hash for {name} {{ fn hash<H: std::hash::Hasher>"
                f"(&self, h: &mut H) {{ h.write_u64(self.rank() + {self.number()}) }} }}\n"
                f"impl Ord for {name} {{ fn cmp(&self, o: &Self) -> {ordering}"
                " { (self.rank(), self.0).cmp(&(o.rank(), o.0)) } }\n"
                f"impl PartialOrd for {name} {{ fn partial_cmp(&self, o: &Self)"
                f" -> Option<{ordering}> {{ Some(self.cmp(o)) }} }}"
            ),
            is_function=True,
        )
        self.keys.append(name)

    def maker(self) -> None:
        name, kept, body = self.fresh("adder"), self.formula("k"), self.formula("(n + k)")
        signature = f"fn {name}(k: u64) -> impl Fn(u64) -> u64"
        self.add(lambda: f"{signature} {{ let k = {kept()}; move |n| {body()} }}", True)
        self.makers.append(name)

    def counter(self) -> None:
        name = self.fresh("tick")
        static, form = name.upper(), self.random.randrange(4)
        atomic = "std::sync::atomic::AtomicU64"
        declared = f"static {static}: {atomic} = {atomic}::new(START);"
        step = f"{static}.fetch_add(1, std::sync::atomic::Ordering::SeqCst)"
        local = f"thread_local!(static {static}: std::cell::Cell<u64> = START.into());"
        text = [
            f"{declared} fn {name}() -> u64 {{ {step} }}",
            f"fn {name}() -> u64 {{ {declared} {step} }}",
            f"{local} fn {name}() -> u64 {{ {static}.replace({static}.get() + 1) }}",
            f"macro_rules! next_{name} {{ () => {{{{ {declared} {step} }}}} }}\n"
            f"fn {name}() -> u64 {{ next_{name}!() * 1000 + next_{name}!() + next_{name}!() }}",
        ][form]
        self.add(lambda: text.replace("START", str(self.number())))
        self.counters.append((static, f"{name}()"))

    # Statements

    def act(self) -> list[Statement]:
        actions = [self.bind] * 4 + [self.borrow, self.borrow, self.change, self.change, self.move]
        texts = self.random.choice(actions)() or self.bind()
        reads = self.reads()
        return [Statement(texts), *self.random.sample(reads, min(2, len(reads)))]

    def reads(self) -> list[Statement]:
        def printed(expression: str, uses: str, variable: Variable | None) -> Statement:
            label = self.fresh("r")
            return Statement(f'println!("{label}={{}}", {expression});', label, uses, variable)

        variables = self.variables.items()
        reads = [printed(it.read.replace("@", name), name, it) for name, it in variables]
        return reads + [printed(call, static, None) for static, call in self.counters]

    def let(self, value: str, variable: Variable, annotation: str = "") -> str:
        """A borrower that hid its owner would outlive it."""
        lenders = set(variable.owners)
        for _ in NAMES:
            lenders |= {it for name in lenders for it in self.variables[name].owners}
        name = self.random.choice([it for it in NAMES if it not in lenders])
        self.end_borrows_of(name)
        self.moved.pop(name, None)
        self.ended.pop(name, None)
        self.variables[name] = variable
        return f"let {'mut ' * variable.is_mutable}{name}{annotation} = {value};"

    def end_borrows_of(self, owner: str) -> dict[str, Variable]:
        ended = {name: it for name, it in self.variables.items() if owner in it.owners}
        for name in list(ended):
            if self.variables.pop(name, None):
                self.end_borrows_of(name)
        return ended

    def pick(self, *kinds: str) -> tuple[str, Variable] | None:
        fitting = [it for it in self.variables.items() if it[1].kind in kinds]
        return self.random.choice(fitting) if fitting else None

    def bind(self) -> str:
        n, call = self.number(), self.call("n")

        def data(kind: str, read: str) -> Variable:
            return Variable(kind, read, is_data=True, is_plain=True, is_mutable=True)

        def code(kind: str, read: str, detail: str = "") -> Variable:
            return Variable(kind, read, is_mutable=True, detail=detail)

        calls = "@.borrow().iter().map(|f| f(3)).sum::<u64>()"
        choices = [
            (f"{self.call(f'{n}_u64')}", data("number", "@"), ": u64"),
            (f"{n}_u64", Variable("literal", "@", is_plain=True, is_mutable=True), ""),
            (f"vec![{self.call(f'{n}_u64')}]", data("list", "@.iter().sum::<u64>()"), ""),
            (f'String::from("text {n}")', data("text", "@.len()"), ""),
            ('vec!["word"]', data("words", "@.concat().len()"), ""),
            (f"|n| {call}", code("pointer", "@(4)"), ": fn(u64) -> u64"),
            (f"Box::new(|n| {call})", code("boxed", "@(4)"), ": Box<dyn Fn(u64) -> u64>"),
            (
                f"{{ let mut n = {n}; move || {{ n += 1; {call} as u64 }} }}",
                code("state", "@()"),
                "",
            ),
            (f"({n}_u64..).map(|n| {call})", code("chain", "@.next().unwrap()"), ""),
            (
                "Default::default()",
                code("shared", calls),
                ": std::rc::Rc<std::cell::RefCell<Vec<fn(u64) -> u64>>>",
            ),
        ]
        if self.structs:
            name, made = self.instance()
            any_read = f"@.downcast_ref::<{name}>().map_or(0, |it| it.a as u64)"
            choices += [(made, data("struct", "(@.a as u64)"), "")] * 2
            choices.append((f"Box::new({made})", code("any", any_read), ": Box<dyn std::any::Any>"))
        if self.impls:
            trait, made = self.random.choice(self.impls)
            both = f"(@.own_{trait}() + @.given_{trait}())"
            each = f"@.iter().map(|it| {both.replace('@', 'it')}).sum::<u64>()"
            choices += [
                (f"Box::new({made})", code("object", both), f": Box<dyn {trait}>"),
                (
                    f"vec![Box::new({made})]",
                    code("objects", each, trait),
                    f": Vec<Box<dyn {trait}>>",
                ),
                (made, code("implementer", both, trait), ""),
                (f"const {{ &[&{made}] }}", code("constant", each), f": &[&dyn {trait}]"),
            ] * 2
        if self.keys:
            key, kind = self.random.choice(self.keys), self.random.choice(["HashSet", "BTreeSet"])
            found = f"(0..40).filter(|n| @.contains(&{key}(*n))).count()"
            keyed = f": std::collections::{kind}<{key}>"
            choices += [(f"(0..30).map({key}).collect()", code("keyed", found), keyed)] * 3
        if self.makers:
            choices += [(f"{self.random.choice(self.makers)}({n})", code("opaque", "@(2)"), "")] * 3
        return self.let(*self.random.choice(choices))

    def borrow(self) -> str | None:
        picked = self.pick("text", "list", "struct", "literal", "implementer", "shared", "view")
        if not picked:
            return None
        name, owner = picked
        view = Variable("view", owner.read.replace("@", "(*@)"), owner.is_data)
        view.owners = frozenset([name])
        if owner.kind == "shared":
            return self.let(f"{name}.clone()", Variable("shared", owner.read, is_mutable=True))
        if owner.kind == "text":
            return self.let(f"&{name}[1..]", view)
        if owner.kind == "implementer":
            return self.let(f"&{name}", view, f": &dyn {owner.detail}")
        if owner.kind == "literal":
            view.kind, view.read = "capture", "@(6)"
            return self.let(f"|n: u64| {self.call('n')} + {name}", view)
        return self.let(f"&{name}", view)

    def change(self) -> str | None:
        picked = self.pick("number", "literal", "list", "text", "objects", "shared", "words")
        if not picked:
            return None
        name, variable = picked
        self.ended |= self.end_borrows_of(name)
        if variable.kind == "words" and (text := self.pick("text")):
            # It borrows from here on, in a way that cannot be kept.
            del self.variables[name]
            return f"{name}.extend({text[0]}.split(' ')); assert!({name}.contains(&\"text\"));"
        objects = [made for trait, made in self.impls if trait == variable.detail] or [""]
        return {
            "number": f"{name} = {self.call(name)};",
            "literal": f"{name} += 1;",
            "list": f"{name}.push({self.call('8_u64')});",
            "text": f"{name}.push('!');",
            "words": f'{name}.push("more");',
            "objects": f"{name}.push(Box::new({self.random.choice(objects)}));",
            "shared": f"{name}.borrow_mut().push(|n| {self.call('n')});",
        }[variable.kind]

    def move(self) -> str | None:
        if refillable := [name for name, it in self.moved.items() if it.kind == "text"]:
            self.variables[refillable[0]] = self.moved.pop(refillable[0])
            return f'{refillable[0]} = String::from("text again");'
        picked = self.pick("text", "list", "struct", "object", "objects", "chain", "keyed", "any")
        if not picked:
            return None
        name, variable = picked
        self.end_borrows_of(name)
        self.moved[name] = self.variables.pop(name)
        return self.let(name, variable)

    # Endings

    def make_mistake(self) -> str:
        mistakes = ['let wrong: u64 = "text";', "nowhere(1);"]
        gone = [*self.moved.items(), *self.ended.items()]
        mistakes += [f'println!("{{}}", {it.read.replace("@", name)});' for name, it in gone] * 3
        for trait, _ in self.impls:
            mistakes.append(f"impl<A> {trait} for A {{ fn own_{trait}(&self) -> u64 {{ 0 }} }}")
        for name, variable in self.variables.items():
            use = f'println!("{{}}", {variable.read.replace("@", name)});'
            for owner in variable.owners:
                mistakes += [f"{name} = {name};", f"drop(&mut {owner}); {use}"]
            if variable.kind in ("text", "list"):
                mistakes.append(f"let held = &{name}; drop({name}); held.len();")
                mistakes.append(f"std::thread::spawn(|| {name}.len());")
        return self.random.choice(mistakes)

    def edit(self) -> None:
        # Mostly what some read runs, or few edits would show.
        text = " ".join(it.text for cell in self.cells for it in cell.statements)
        used = [it for it in self.items if any(name in text for name in NUMBERED.findall(it.text))]
        items = used if len(used) > 1 and self.random.random() < 0.8 else self.items
        for item in self.random.sample(items, self.random.choice([1, 1, 2])):
            self.edits.append(Cell([item], [item.write()]))
        self.later = self.reads()
        # These run the definitions themselves, which no variable stands between.
        for call in self.random.sample(self.calls, min(3, len(self.calls))):
            label = self.fresh("r")
            self.later.append(
                Statement(f'println!("{label}={{}}", {call.replace("#", "5_u64")});', label)
            )
