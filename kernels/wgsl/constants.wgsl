// What both types share in functions.wgsl.

const LN_2 = 0.6931471805599453;
const LN_10 = 2.302585092994046;
const HALF_PI = 1.5707963267948966;

// The digits of 2 / pi in base 2^16, two to a word, between five zeros and ten.
const TWO_OVER_PI = array<vec4<u32>, 11>(
    vec4(0x00000000u, 0x00000000u, 0x0000a2f9u, 0x836e4e44u),
    vec4(0x1529fc27u, 0x57d1f534u, 0xddc0db62u, 0x95993c43u),
    vec4(0x9041fe51u, 0x63abdebbu, 0xc561b724u, 0x6e3a424du),
    vec4(0xd2e00649u, 0x2eea09d1u, 0x921cfe1du, 0xeb1cb129u),
    vec4(0xa73ee882u, 0x35f52ebbu, 0x4484e99cu, 0x7026b45fu),
    vec4(0x7e413991u, 0xd6398353u, 0x39f49c84u, 0x5f8bbdf9u),
    vec4(0x283b1ff8u, 0x97ffde05u, 0x980fef2fu, 0x118b5a0au),
    vec4(0x6d1f6d36u, 0x7ecf27cbu, 0x09b74f46u, 0x3f669e5fu),
    vec4(0xea2d7527u, 0xbac7ebe5u, 0xf17b3d07u, 0x39f78a52u),
    vec4(0x92ea6bfbu, 0x5fb11f8du, 0x5d085603u, 0x00000000u),
    vec4(0x00000000u, 0x00000000u, 0x00000000u, 0x00000000u),
);

// Fourteen of those, from number `first` on, which is at most 64. Every index is a constant, since
// lavapipe takes minutes to compile a few dozen that are not.
fn digits_of_two_over_pi(first: i32) -> array<vec4<u32>, 2> {
    var a = TWO_OVER_PI[0];
    var b = TWO_OVER_PI[1];
    var c = TWO_OVER_PI[2];
    #for row in 1 2 3 4 5 6 7 8
    a = select(a, TWO_OVER_PI[$row], first >= 8 * $row);
    b = select(b, TWO_OVER_PI[$row + 1], first >= 8 * $row);
    c = select(c, TWO_OVER_PI[$row + 2], first >= 8 * $row);
    #end
    a = select(a, vec4(a.zw, b.xy), (first & 4) != 0);
    b = select(b, vec4(b.zw, c.xy), (first & 4) != 0);
    c = select(c, c.zwxy, (first & 4) != 0);
    a = select(a, vec4(a.yzw, b.x), (first & 2) != 0);
    b = select(b, vec4(b.yzw, c.x), (first & 2) != 0);
    let half = vec4(16u);
    a = select(a, (a << half) | (vec4(a.yzw, b.x) >> half), (first & 1) != 0);
    b = select(b, (b << half) | (b.yzwx >> half), (first & 1) != 0);
    return array(a, b);
}
