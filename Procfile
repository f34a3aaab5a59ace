# Run with: bin/python -m honcho start
# BLIZZARD_MASTER moves the master's address, BLIZZARD_GATEWAY the gateway's, and BLIZZARD_DATA the data.
master: exec bin/master --dir "${BLIZZARD_DATA:-blizzard-data}/master" --listen "${BLIZZARD_MASTER:-tcp://127.0.0.1:7700}"
node-1: exec bin/node --dir "${BLIZZARD_DATA:-blizzard-data}/node-1"
node-2: exec bin/node --dir "${BLIZZARD_DATA:-blizzard-data}/node-2"
node-3: exec bin/node --dir "${BLIZZARD_DATA:-blizzard-data}/node-3"
decoder: mkdir -p "${BLIZZARD_DATA:-blizzard-data}" && exec bin/decoder --config examples/decoder.json --sqlite "${BLIZZARD_DATA:-blizzard-data}/changes.db" --table changes
gateway: exec bin/gateway --listen "${BLIZZARD_GATEWAY:-127.0.0.1:9324}"
