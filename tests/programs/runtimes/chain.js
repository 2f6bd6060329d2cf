// chain.js [ROUNDS]: outer() calls inner(), which works and then naps.
const bed = new Int32Array(new SharedArrayBuffer(4));

function inner() {
    for (let i = 0; i < 3000000; i++)
        bed[0] = (bed[0] * 31 + i) | 1;
    Atomics.wait(bed, 0, bed[0], 10);
}

function outer(rounds) {
    while (rounds-- != 0)
        inner();
}

require("fs").writeSync(1, "ready\n");
outer(Number(process.argv[2] ?? -1));
