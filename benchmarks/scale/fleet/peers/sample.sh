# On the device: one check and six rounds of every executable, all in one remote command.
set -e
for program in ./*.exe; do "$program" --check; done
for _ in 1 2 3 4 5 6; do
    for program in ./*.exe; do "$program"; done
done
