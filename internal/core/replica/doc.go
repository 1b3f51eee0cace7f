// Package replica keeps a home's sessions safe on other nodes.
//
// While a view is served, a home's [Outbox] sends each batch of changes to its
// backups, and holds back the answers. Each [Backup] acknowledges a batch once it is
// in its file. Between views, the [Filler] gives the new backups their copies. All
// three store records through the node's [Disk].
package replica
