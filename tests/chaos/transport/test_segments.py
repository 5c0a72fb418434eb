import struct

from hypothesis import given
from hypothesis import strategies as st

from perfowl.chaos.transport.segments import ACK, SYN, Segment, pack_packet, parse_segment

addresses = st.binary(min_size=16, max_size=16)
short, long = st.integers(0, 2**16 - 1), st.integers(0, 2**32 - 1)
segments = st.one_of(
    st.builds(Segment, short, short, long, long, st.just(ACK), short, st.binary(max_size=99)),
    st.builds(
        Segment,
        *(short, short, long, long, st.just(SYN), short),
        max_segment_bytes=st.none() | short,
        window_shift=st.none() | st.integers(0, 14),
    ),
)


def ones_complement_sum(data):
    total = 0
    for (word,) in struct.iter_unpack(">H", data + bytes(len(data) % 2)):
        total += word
        total = (total & 0xFFFF) + (total >> 16)
    return total


@given(addresses, addresses, segments)
def test_a_packet_has_a_valid_checksum_and_reads_back(source, destination, segment):
    packet = pack_packet(source, destination, segment)
    tcp = packet[40:]
    assert packet[:40] == b"\x60\0\0\0" + struct.pack(">HBB", len(tcp), 6, 64) + source + destination
    assert ones_complement_sum(source + destination + struct.pack(">II", len(tcp), 6) + tcp) == 0xFFFF
    assert parse_segment(tcp) == segment
