# A job for each device, over one ControlMaster connection. The run's stdout is the fetch.
set -e
options="-F $FLEET_TRIAL/ssh_config -o BatchMode=yes"
options="$options -o ControlMaster=auto -o ControlPersist=10 -o ControlPath=./%n.sock"

visit() {
    work=$FLEET_TRIAL/work/$1
    ssh $options "$1" "workdir=$work; mkdir -p $work; $FLEET_PROBE" >"fetched/$1.probe"
    scp $options -q "$FLEET_PAYLOAD"/* "$1:$work/"
    ssh $options "$1" "cd $work && sh sample.sh" >"fetched/$1.jsonl"
    ssh $options -O exit "$1"
}

for host in $FLEET_HOSTS; do
    visit "$host" &
done
wait
