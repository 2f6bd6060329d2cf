<?php
// chain.php [ROUNDS]: outer() calls inner(), which works and then naps.
function inner() {
    for ($i = $sum = 0; $i < 1000000; $i++)
        $sum += $i;
    usleep(10000);
}

function outer($rounds) {
    while ($rounds-- != 0)
        inner();
}

echo "ready\n";
outer((int) ($argv[1] ?? -1));
