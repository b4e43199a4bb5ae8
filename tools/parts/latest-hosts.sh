# The newest release of each agent host, beside the pinned ones.
HOSTS_FOLDER=latest-hosts
. tools/parts/hosts.sh
