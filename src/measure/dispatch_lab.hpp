// Declares cases for %bench, and makes the same workloads as the dispatch_lab crate does.
//
//     #include "dispatch_lab.hpp"
//     DISPATCH_CASES(bench) {
//         auto shapes = make_shapes(bench.parameter("n", {1024, 65536}));
//         bench.items(shapes.size()).add("virtual", [&] { return total(shapes); }).run();
//     }
//
// It needs C++17, and includes nothing that is slow to compile.
#ifndef DISPATCH_LAB_HPP
#define DISPATCH_LAB_HPP

#include <errno.h>
#include <initializer_list>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

namespace dispatch_lab {

// Makes the compiler compute `value`, and forget what it knew about memory.
template <class T> [[gnu::always_inline]] inline void keep(const T& value) {
    if constexpr (__is_trivially_constructible(T, const T&) && sizeof(T) <= 16) {
        // A copy, so that the original can stay in a register.
        T copy(value);
        asm volatile("" : : "r"(&copy) : "memory");
    } else {
        asm volatile("" : : "r"(&value) : "memory");
    }
}

// Returns `value`, of which the compiler then knows nothing: not even the type behind a pointer.
template <class T> [[gnu::always_inline]] inline T opaque(T value) {
    asm volatile("" : : "r"(&value) : "memory");
    return value;
}

// The length of a shuffle that is too long for a branch predictor to learn.
inline constexpr size_t LONG_SHUFFLE = size_t{1} << 18;

// How the types of a sequence of objects follow one another.
enum class Order { one_type, sorted, round_robin, shuffled };

// An array of numbers that owns its memory.
class Sequence {
public:
    explicit Sequence(size_t count) : numbers(new size_t[count]()), length(count) {}
    Sequence(Sequence&& other) noexcept : numbers(other.numbers), length(other.length) {
        other.numbers = nullptr;
        other.length = 0;
    }
    ~Sequence() { delete[] numbers; }

    size_t size() const { return length; }
    size_t* begin() const { return numbers; }
    size_t* end() const { return numbers + length; }
    size_t& operator[](size_t index) const { return numbers[index]; }

private:
    size_t* numbers;
    size_t length;
};

namespace detail {

inline constexpr const char* ORDER_NAMES[] = {"one-type", "sorted", "round-robin", "shuffled"};

inline uint64_t seed() {
    const char* text = getenv("DISPATCH_LAB_SEED");
    return text ? strtoull(text, nullptr, 10) : 1;
}

// Fisher-Yates, driven by SplitMix64.
inline void shuffle(Sequence& numbers, uint64_t state) {
    for (size_t count = numbers.size(); count > 1; --count) {
        uint64_t mixed = state += 0x9e3779b97f4a7c15;
        mixed = (mixed ^ mixed >> 30) * 0xbf58476d1ce4e5b9;
        mixed = (mixed ^ mixed >> 27) * 0x94d049bb133111eb;
        size_t& chosen = numbers[(mixed ^ mixed >> 31) % count];
        const size_t last = numbers[count - 1];
        numbers[count - 1] = chosen;
        chosen = last;
    }
}

} // namespace detail

// `length` type numbers, each below `types`.
inline Sequence type_sequence(Order order, size_t types, size_t length) {
    if (types == 0) {
        fputs("a type sequence needs at least one type\n", stderr);
        abort();
    }
    Sequence sequence(length);
    if (order == Order::sorted) {
        size_t* next = sequence.begin();
        for (size_t type = 0; type < types && type < length; ++type)
            for (size_t index = type; index < length; index += types) *next++ = type;
    } else if (order != Order::one_type) {
        for (size_t index = 0; index < length; ++index) sequence[index] = index % types;
    }
    if (order == Order::shuffled) detail::shuffle(sequence, detail::seed());
    return sequence;
}

// The numbers below `length` in a seeded random order, unrelated to that of type_sequence.
inline Sequence permutation(size_t length) {
    Sequence numbers(length);
    for (size_t index = 0; index < length; ++index) numbers[index] = index;
    detail::shuffle(numbers, ~detail::seed());
    return numbers;
}

// Calls `call` with each item and its index, and adds up the results: this measures throughput.
template <class Items, class Call>
[[gnu::always_inline]] inline uint64_t independent(Items&& items, Call&& call) {
    uint64_t sum = 0, index = 0;
    for (auto&& item : items) sum += static_cast<uint64_t>(call(item, index++));
    return sum;
}

// Calls `call` with each item and the result before, starting from 1: this measures latency.
template <class Items, class Call>
[[gnu::always_inline]] inline uint64_t chained(Items&& items, Call&& call) {
    uint64_t x = 1;
    for (auto&& item : items) x = static_cast<uint64_t>(call(item, x));
    return x;
}

// Control-flow integrity would reject the calls of the host, which was not built with it.
#ifdef __clang__
#pragma clang attribute push(__attribute__((no_sanitize("cfi-icall"))), apply_to = function)
#endif

namespace detail {

// The process that runs the cases. `Host` in child/cpp.rs has the same fields, in the same order.
struct Host {
    void (*offer)(const char* value);
    const char* (*choose)(const char* parameter);
    void (*refuse)(const char* parameter, const char* wanted);
    void (*items)(uint64_t count);
    void (*work)(const char* label);
    void (*add)(const char* name, void* closure, void (*loop)(void*, uint64_t), void (*check)(void*));
    void (*must_dispatch)();
    void (*run)();
    void (*signed_result)(int64_t);
    void (*unsigned_result)(uint64_t);
    void (*float_result)(float);
    void (*double_result)(double);
    void (*text_result)(const char* bytes, size_t length);
};

inline const Host* host;

struct Block {
    void (*declare)(const Host*);
    uint64_t line;
};

template <class A, class B> inline constexpr bool is_same = false;
template <class A> inline constexpr bool is_same<A, A> = true;
template <class T>
inline constexpr bool is_floating = is_same<T, float> || is_same<T, double> || is_same<T, long double>;
template <class T> inline constexpr bool is_signed = static_cast<T>(-1) < static_cast<T>(1);

// An exception ends the process here, with its message.
template <class Call> void loop(void* closure, uint64_t calls) noexcept {
    Call& call = *static_cast<Call*>(closure);
    for (; calls != 0; --calls) {
        if constexpr (is_same<decltype(call()), void>) {
            call();
            asm volatile("" : : : "memory");
        } else {
            keep(call());
        }
    }
}

template <class Text> auto report(const Text& text) -> decltype(void(text.data())) {
    host->text_result(text.data(), text.size());
}

template <class Number> auto report(Number number) -> decltype(void(number * 1)) {
    if constexpr (is_same<Number, float>) host->float_result(number);
    else if constexpr (is_floating<Number>) host->double_result(static_cast<double>(number));
    else if constexpr (is_signed<Number>) host->signed_result(static_cast<int64_t>(number));
    else host->unsigned_result(static_cast<uint64_t>(number));
}

template <class Call> void check(void* closure) noexcept { report((*static_cast<Call*>(closure))()); }

inline void offer(const char* value) { host->offer(value); }
inline void offer(Order order) { offer(ORDER_NAMES[static_cast<int>(order)]); }

template <class Number> void offer(Number value) {
    char text[400];
    if constexpr (is_floating<Number>) {
        // The fewest decimals that read back exactly, which is how Rust writes a number.
        for (int decimals = 0; decimals <= 60; ++decimals) {
            snprintf(text, sizeof text, "%.*f", decimals, static_cast<double>(value));
            if (static_cast<Number>(strtod(text, nullptr)) == value) break;
        }
    } else if constexpr (is_same<Number, bool>) {
        strcpy(text, value ? "true" : "false");
    } else if constexpr (is_signed<Number>) {
        snprintf(text, sizeof text, "%lld", static_cast<long long>(value));
    } else {
        snprintf(text, sizeof text, "%llu", static_cast<unsigned long long>(value));
    }
    host->offer(text);
}

// Each `parse` returns null, or else what the text should have been.
inline const char* parse(const char* text, const char*& value) {
    value = text;
    return nullptr;
}

inline const char* parse(const char* text, bool& value) {
    value = strcmp(text, "true") == 0;
    return value || strcmp(text, "false") == 0 ? nullptr : "it must be `true` or `false`";
}

inline const char* parse(const char* text, Order& value) {
    for (int index = 0; index < 4; ++index) {
        value = static_cast<Order>(index);
        if (strcmp(text, ORDER_NAMES[index]) == 0) return nullptr;
    }
    return "the orders are `one-type`, `sorted`, `round-robin`, `shuffled`";
}

template <class Number> const char* parse(const char* text, Number& value) {
    char* end;
    bool fits = true;
    errno = 0;
    if constexpr (is_floating<Number>) {
        value = static_cast<Number>(strtod(text, &end));
    } else if constexpr (is_signed<Number>) {
        const long long wide = strtoll(text, &end, 10);
        fits = (value = static_cast<Number>(wide)) == wide;
    } else {
        const unsigned long long wide = strtoull(text, &end, 10);
        fits = (value = static_cast<Number>(wide)) == wide && !strchr(text, '-');
    }
    if (fits && errno == 0 && end != text && *end == '\0') return nullptr;
    return "it must be a number that the type of its default values can hold";
}

} // namespace detail

// The cases of one DISPATCH_CASES block.
class Bench {
public:
    // The value of a parameter: a number, a bool, a string or an Order. The block runs for each of
    // `values`, or for each that `%bench -p` gives in their place.
    template <class T> T parameter(const char* name, std::initializer_list<T> values) {
        for (T value : values) detail::offer(value);
        T chosen{};
        if (const char* wanted = detail::parse(detail::host->choose(name), chosen))
            detail::host->refuse(name, wanted);
        return chosen;
    }

    template <class T> T parameter(const char* name, T value) { return parameter(name, {value}); }

    // The parameter called `order`.
    Order order(std::initializer_list<Order> values = {Order::shuffled}) {
        return parameter("order", values);
    }

    // Says how many items one call of each following case handles.
    Bench& items(size_t count) {
        detail::host->items(count);
        return *this;
    }

    // Names the work of the following checked cases. Only cases with one label must agree.
    Bench& work(const char* label) {
        detail::host->work(label);
        return *this;
    }

    // Adds a case. Its result is consumed, and destroyed inside the timing.
    template <class Call> Bench& add(const char* name, Call call) {
        detail::host->add(name, new Call(static_cast<Call&&>(call)), detail::loop<Call>, nullptr);
        return *this;
    }

    // Adds a case whose first call must return the same number or string as the other checked cases.
    template <class Call> Bench& checked(const char* name, Call call) {
        detail::host->add(name, new Call(static_cast<Call&&>(call)), detail::loop<Call>, detail::check<Call>);
        return *this;
    }

    // Makes it an error if the case before this makes no indirect call.
    Bench& must_dispatch() {
        detail::host->must_dispatch();
        return *this;
    }

    // Times the cases. The process ends here, while all that they refer to is still alive.
    void run() { detail::host->run(); }
};

#ifdef __clang__
#pragma clang attribute pop
#endif

} // namespace dispatch_lab

// Starts a block that sets up and declares cases. A file may have any number.
#define DISPATCH_CASES(bench) DISPATCH_CASES_NUMBERED(bench, __COUNTER__)
#define DISPATCH_CASES_NUMBERED(bench, number) DISPATCH_CASES_NAMED(bench, number)
#define DISPATCH_CASES_NAMED(bench, number)                                                       \
    static void dispatch_cases_##number(::dispatch_lab::Bench&);                                  \
    [[gnu::used, gnu::section("dispatch_lab_blocks"), gnu::aligned(8)]]                           \
    static ::dispatch_lab::detail::Block dispatch_block_##number{                                 \
        [](const ::dispatch_lab::detail::Host* host) {                                            \
            ::dispatch_lab::detail::host = host;                                                  \
            ::dispatch_lab::Bench cases;                                                          \
            dispatch_cases_##number(cases);                                                       \
        },                                                                                        \
        __LINE__};                                                                                \
    static void dispatch_cases_##number(::dispatch_lab::Bench& bench)

#endif
