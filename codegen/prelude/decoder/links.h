/* Each exchange is among the ranks along one axis of the mesh. After a failure, the rest do nothing. */
enum { AIRC_TP, AIRC_SP, AIRC_EP, AIRC_PP };

#define AIRC_TRY_FOR(links, call, success) ((void)((links)->has_failed || ((links)->has_failed = (call) != (success))))
#define AIRC_TRY(links, call) AIRC_TRY_FOR(links, call, MPI_SUCCESS)

static inline int airc_place(model_links* links, int axis) {
  int place = 0;
  AIRC_TRY(links, MPI_Comm_rank(links->axes[axis], &place));
  return place;
}
