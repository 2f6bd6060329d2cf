// Compiles, deoptimizes and frees functions without end. All have one shape, and those of a colour call only their own.
const source = colour => `
    function ${colour}3(x) { for (let i = 0; i < 20; i++) x = (x * 31 + i) % 1009; return x; }
    function ${colour}2(x) { return ${colour}3(x) + 1; }
    function ${colour}1(x) { return ${colour}2(x) + 1; }
    return ${colour}1; // ${Math.random()}`;

function pink(first) {
    const run = new Function(source("pink"))();
    for (let i = 0; i < 30000; i++)
        run(i < 25000 ? first : 0.5);
}

function blue(first) {
    const run = new Function(source("blue"))();
    for (let i = 0; i < 30000; i++)
        run(i < 25000 ? first : 0.5);
}

for (let round = 0; ; round++) {
    (Math.random() < 0.5 ? pink : blue)(1);
    if (round % 3 == 0)
        gc();
}
