// V8 lets its heap grow to as much as four times what is alive before it collects.
require("v8").setFlagsFromString("--heap-growing-percent=25");
