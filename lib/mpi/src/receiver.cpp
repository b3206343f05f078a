#include "transfer.hpp"

namespace ferry::mpi {

Step Receiver::step() {
  if (!offer_) {
    std::optional<Packet> packet = comm_.take_offer(envelope_);
    if (!packet)
      return Step::waiting;
    answer(*packet);
  }
  if (!answering_.finished())
    return Step::polling;
  return pipe_ ? receive_chunks() : Step::done;
}

void Receiver::check_fit() const {
  const Elements &room = target_.elements;
  if (!room.type_name().agrees_with(offer_->type))
    fail(FERRY_ERR_INVALID, "the message is of ", offer_->type.text(), ", but dst is of ",
         room.type_name().text(), "; messages do not convert");
  if (size() > room.size())
    fail(FERRY_ERR_RANGE, "the message has ", size(), " bytes, but dst holds ", room.size());
  if (size() % size_of(room.type()) != 0)
    fail(FERRY_ERR_INVALID, "the message has ", size(), " bytes, which are not a whole number of ",
         name_of(room.type()));
}

void Receiver::sender_failed(ferry_status status, std::string_view reason) {
  attempt(failure_, [&] { fail(status, "the sender failed: ", reason); });
}

void Receiver::answer(Packet &packet) {
  offer_ = offer_in(packet);
  const std::span rest = std::span(packet).subspan(sizeof(Offer));
  if (offer_->status != FERRY_OK)
    return sender_failed(offer_->status, {reinterpret_cast<const char *>(rest.data()), rest.size()});
  attempt(failure_, [&] { check_fit(); });
  if (offer_->answer_tag == 0) {
    if (!failure_)
      attempt(failure_, [&] { target_.move(rest.data(), size()); });
    return;
  }
  if (!failure_)
    attempt(failure_, [&] {
      const size_t chunk = chunk_for(size(), offer_->direct && target_.direct);
      data_tag_.emplace(comm_);
      pipe_.emplace(target_, size(), chunk);
      chunks_ = (size() - 1) / chunk + 1;
      answer_ = {data_tag_->value(), static_cast<uint32_t>(chunk)};
    });
  answering_.send(&answer_, sizeof answer_, envelope_.peer, offer_->answer_tag, comm_.raw());
}

Step Receiver::receive_chunks() {
  const size_t before = posted_ + arrived_ + stored_;
  for (; arrived_ < posted_ && receiving_[arrived_ % depth].finished(); ++arrived_)
    if (!failure_ && receiving_[arrived_ % depth].received() != 0)
      attempt(failure_, [&] { pipe_->start_copy(arrived_); });
  for (; stored_ < arrived_; ++stored_) {
    bool free = true;
    attempt(failure_, [&] { free = pipe_->copied(stored_); });
    if (!free)
      break;
  }
  while (posted_ < std::min(chunks_, stored_ + depth)) {
    receiving_[posted_ % depth].receive(pipe_->place(posted_), pipe_->length(posted_), envelope_.peer,
                                        data_tag_->value(), comm_.raw());
    if (++posted_ == chunks_)
      trailing_.receive(&trailer_, sizeof trailer_, envelope_.peer, data_tag_->value(), comm_.raw());
  }
  if (posted_ + arrived_ + stored_ != before)
    return Step::moved;
  if (arrived_ < posted_ || !trailing_.finished())
    return Step::polling;
  if (stored_ < chunks_)
    return Step::waiting;

  if (trailer_.status != FERRY_OK)
    sender_failed(trailer_.status, {trailer_.reason, trailing_.received() - offsetof(Trailer, reason)});
  if (!failure_)
    attempt(failure_, [&] { pipe_->finish(); });
  pipe_.reset();
  return Step::done;
}

} // namespace ferry::mpi
