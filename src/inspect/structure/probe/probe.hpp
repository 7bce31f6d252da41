// Appended to a user's file, to make the compiler emit the tables of classes that it never uses.
// A table is emitted when a constructor or a destructor stores its address. None of this runs.
#if __cplusplus >= 201103L
namespace dispatch_lab_probe {
// Each of these does nothing for a type that cannot do what it asks.
template <class Type_> auto create_(Type_*, int) -> decltype(void(::new Type_())) { ::new Type_(); }
template <class Type_> void create_(Type_*, long) {}

template <class Type_> auto destroy_(Type_* it_, int) -> decltype(it_->Type_::~Type_()) { it_->Type_::~Type_(); }
template <class Type_> void destroy_(Type_*, long) {}

template <class Type_> auto move_(Type_* it_, int) -> decltype(void(::new Type_(static_cast<Type_&&>(*it_)))) {
    ::new Type_(static_cast<Type_&&>(*it_));
}
template <class Type_> void move_(Type_*, long) {}

// A container claims to be copyable even if its elements are not, so only plain classes are safe to move.
template <class Type_, bool = __has_trivial_destructor(Type_)> struct plain_ { typedef Type_ type_; };
template <class Type_> struct plain_<Type_, false> { typedef int type_; };

template <class Type_> void use_safely_(Type_* it_) {
    dispatch_lab_probe::create_(it_, 0);
    dispatch_lab_probe::destroy_(it_, 0);
    dispatch_lab_probe::move_(static_cast<typename plain_<Type_>::type_*>(nullptr), 0);
}

// Only a derived class can run the constructor of an abstract one.
template <class Type_, int, bool = __is_abstract(Type_) && !__is_final(Type_)> struct mover_ {
    void run_(Type_* it_) { dispatch_lab_probe::move_(it_, 0); }
};
template <class Type_, int number_> struct mover_<Type_, number_, true> : Type_ {
    mover_(Type_* it_) : Type_(static_cast<Type_&&>(*it_)) {}
};

// Explicit instantiation emits this class's table with no constructor at all.
template <class Type_, int, bool = __is_final(Type_)> struct heir_ : Type_ {};
template <class Type_, int number_> struct heir_<Type_, number_, true> {};
}
#endif
