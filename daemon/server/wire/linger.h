/*
 * The last close() of a socket with SO_LINGER waits for as long as its maker likes. A client can
 * send the daemon one, or leave one unread in a connection, even one that was never accepted.
 */
#ifndef TKD_SERVER_WIRE_LINGER_H
#define TKD_SERVER_WIRE_LINGER_H

/* Cuts every such wait short. A file on a stalled mount can still block: see errand.h. */
void close_without_lingering(int fd);

#endif
