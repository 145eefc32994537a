// The operands of a kernel that reads them in items of one element or of four.
//
// Parameters: A_VECTOR, B_VECTOR and C_VECTOR (that operand's item is four elements). The problem
// counts each operand in its own items, and the axis that the vectors run along in fours.

#if A_VECTOR || B_VECTOR || C_VECTOR
typedef real4 item;
#define SPLAT(x) make4(x, x, x, x)
#else
typedef real item;
#define SPLAT(x) (x)
#endif

#if A_VECTOR
typedef real4 a_item;
#define WIDEN_A(x) (x)
#else
typedef real a_item;
#define WIDEN_A SPLAT
#endif

#if B_VECTOR
typedef real4 b_item;
#define WIDEN_B(x) (x)
#else
typedef real b_item;
#define WIDEN_B SPLAT
#endif

#if C_VECTOR
typedef real4 c_item;
#else
typedef real c_item;
#endif

// Vectors that the output lacks run along the sum.
#if (A_VECTOR || B_VECTOR) && !C_VECTOR
#define NARROW(v) (((v).x + (v).y) + ((v).z + (v).w))
#else
#define NARROW(v) (v)
#endif
