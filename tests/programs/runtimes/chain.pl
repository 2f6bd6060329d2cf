# chain.pl [ROUNDS]: outer() calls inner(), which works and then naps.
sub inner {
    my $sum = 0;
    $sum += $_ for 1 .. 250000;
    select undef, undef, undef, 0.01;
}

sub outer {
    my $rounds = shift;
    inner() while $rounds-- != 0;
}

syswrite STDOUT, "ready\n";
outer($ARGV[0] // -1);
