use dispatch_lab::mechanisms::shapes::{
    Area, ClosedShape, TCircle, TShape, TSquare, TStar, draw_by_type_test, flash,
};

const CIRCLE: TCircle = TCircle {
    x: 1,
    y: 2,
    radius: 3,
};
const SQUARE: TSquare = TSquare {
    x: 4,
    y: 5,
    height: 6,
};

#[test]
fn a_table_a_tag_and_a_type_test_find_the_same_methods() {
    let open: [&dyn TShape; 2] = [&CIRCLE, &SQUARE];
    let closed = [ClosedShape::Circle(CIRCLE), ClosedShape::Square(SQUARE)];
    let shown = [
        "a circle of radius 3 at (1, 2)",
        "a square of height 6 at (4, 5)",
    ];
    assert_eq!(open.map(TShape::show), shown);
    assert_eq!(closed.map(|shape| shape.show()), shown);
    assert_eq!(
        closed.map(|shape| shape.area()),
        [9.0 * std::f64::consts::PI, 36.0]
    );
    assert_eq!(
        [draw_by_type_test(&CIRCLE), draw_by_type_test(&SQUARE)],
        open.map(|shape| Some(shape.draw()))
    );
}

#[test]
fn only_the_table_serves_a_later_shape() {
    let star = TStar {
        x: 7,
        y: 8,
        points: 5,
    };
    assert_eq!(flash(&star), ["a star with 5 points", "nothing at (7, 8)"]);
    assert_eq!(draw_by_type_test(&star), None);
}
